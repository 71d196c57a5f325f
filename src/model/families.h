#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "model/block.h"
#include "model/model_builder.h"

namespace octavo {

using Blocks = std::vector<std::unique_ptr<Block>>;

// The values of `model_type` in config.json that Octavo runs.
std::vector<std::string_view> known_model_types();

// Appends the blocks of one decoder layer, as the config's family arranges them.
void add_layer(ModelBuilder& builder, const std::string& layer, Blocks& blocks);

}  // namespace octavo
