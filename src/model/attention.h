#pragma once

#include <string>

#include "model/block.h"
#include "model/model_builder.h"

namespace octavo {

struct AttentionOptions {
  bool qkv_bias = false;
  bool output_bias = false;
  bool query_key_norm = false;
  bool gated = false;
};

// `layer` is a name such as "model.layers.0".
std::unique_ptr<Block> make_attention(ModelBuilder& builder, const std::string& layer,
                                      AttentionOptions options);

}  // namespace octavo
