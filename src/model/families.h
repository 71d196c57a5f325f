#pragma once

#include <memory>
#include <string>
#include <vector>

#include "checkpoint/model_type.h"
#include "model/block.h"
#include "model/model_builder.h"

namespace octavo {

using Blocks = std::vector<std::unique_ptr<Block>>;

// Attention and an MLP, each with the biases that the config asks for.
void add_llama_layer(ModelBuilder& builder, const std::string& layer, LayerKind kind,
                     Blocks& blocks);

// Each families/NAME.cpp defines `Family NAME_family()`, and the build lists them.
struct Family {
  std::vector<ModelType> types;
  // Appends the blocks of one decoder layer, whose name is such as "model.layers.0".
  void (*add_layer)(ModelBuilder& builder, const std::string& layer, LayerKind kind,
                    Blocks& blocks) = nullptr;
  // 1 where a norm multiplies by one plus its stored gains.
  float gain_offset = 0;
  // What a checkpoint may hold besides the language model.
  std::vector<std::string> unused_modules;
};

std::vector<ModelType> known_model_types();

const Family& find_family(const ModelConfig& config);

}  // namespace octavo
