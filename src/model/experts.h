#pragma once

#include <string>

#include "model/block.h"
#include "model/model_builder.h"

namespace octavo {

// `layer` is a name such as "model.layers.0".
std::unique_ptr<Block> make_experts(ModelBuilder& builder, const std::string& layer);

}  // namespace octavo
