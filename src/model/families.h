#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/block.h"
#include "model/model_builder.h"

namespace octavo {

using Blocks = std::vector<std::unique_ptr<Block>>;

struct Family {
  std::string_view model_type;
  // Appends the blocks of one decoder layer, whose name is such as "model.layers.0".
  void (*add_layer)(ModelBuilder& builder, const std::string& layer, LayerKind kind,
                    Blocks& blocks);
  // 1 where a norm multiplies by one plus its stored gains.
  float gain_offset = 0;
  // What a checkpoint may hold besides the language model.
  std::vector<std::string> unused_modules;
};

// The values of `model_type` in config.json that Octavo runs.
std::vector<std::string_view> known_model_types();

const Family& find_family(const ModelConfig& config);

}  // namespace octavo
