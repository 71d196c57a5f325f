#include "model/families.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "model/attention.h"
#include "model/mlp.h"

namespace octavo {
namespace {

void add_llama_layer(ModelBuilder& builder, const std::string& layer, Blocks& blocks) {
  const bool bias = builder.config.attention_bias;
  blocks.push_back(make_attention(builder, layer, {.qkv_bias = bias, .output_bias = bias}));
  blocks.push_back(make_mlp(builder, layer, {.bias = builder.config.mlp_bias}));
}

void add_qwen2_layer(ModelBuilder& builder, const std::string& layer, Blocks& blocks) {
  blocks.push_back(make_attention(builder, layer, {.qkv_bias = true}));
  blocks.push_back(make_mlp(builder, layer));
}

void add_qwen3_layer(ModelBuilder& builder, const std::string& layer, Blocks& blocks) {
  const bool bias = builder.config.attention_bias;
  blocks.push_back(make_attention(builder, layer,
                                  {.qkv_bias = bias, .output_bias = bias, .query_key_norm = true}));
  blocks.push_back(make_mlp(builder, layer));
}

struct Family {
  std::string_view model_type;
  void (*add_layer)(ModelBuilder&, const std::string&, Blocks&);
};

constexpr std::array kFamilies = {
    Family{"llama", add_llama_layer},
    Family{"qwen2", add_qwen2_layer},
    Family{"qwen3", add_qwen3_layer},
};

}  // namespace

std::vector<std::string_view> known_model_types() {
  std::vector<std::string_view> types(kFamilies.size());
  std::ranges::transform(kFamilies, types.begin(), &Family::model_type);
  return types;
}

void add_layer(ModelBuilder& builder, const std::string& layer, Blocks& blocks) {
  const auto* family = std::ranges::find(kFamilies, builder.config.model_type, &Family::model_type);
  OCTAVO_CHECK(family != kFamilies.end());
  family->add_layer(builder, layer, blocks);
}

}  // namespace octavo
