#pragma once

#include <string>

#include "model/block.h"
#include "model/model_builder.h"

namespace octavo {

struct MlpOptions {
  bool bias = false;
};

// `layer` is a name such as "model.layers.0".
std::unique_ptr<Block> make_mlp(ModelBuilder& builder, const std::string& layer,
                                MlpOptions options = {});

}  // namespace octavo
