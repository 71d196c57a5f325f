#include "model/families.h"

#include <algorithm>

#include "base/error.h"
#include "model/attention.h"
#include "model/delta_net.h"
#include "model/experts.h"
#include "model/mlp.h"

namespace octavo {
namespace {

void add_llama_layer(ModelBuilder& builder, const std::string& layer, LayerKind /*kind*/,
                     Blocks& blocks) {
  const bool bias = builder.config.attention_bias;
  blocks.push_back(make_attention(builder, layer, {.qkv_bias = bias, .output_bias = bias}));
  blocks.push_back(make_mlp(builder, layer, {.bias = builder.config.mlp_bias}));
}

void add_qwen2_layer(ModelBuilder& builder, const std::string& layer, LayerKind /*kind*/,
                     Blocks& blocks) {
  blocks.push_back(make_attention(builder, layer, {.qkv_bias = true}));
  blocks.push_back(make_mlp(builder, layer));
}

void add_qwen3_layer(ModelBuilder& builder, const std::string& layer, LayerKind kind,
                     Blocks& blocks) {
  const bool bias = builder.config.attention_bias;
  blocks.push_back(make_attention(builder, layer,
                                  {.qkv_bias = bias, .output_bias = bias, .query_key_norm = true}));
  blocks.push_back(kind.experts ? make_experts(builder, layer) : make_mlp(builder, layer));
}

void add_qwen3_5_layer(ModelBuilder& builder, const std::string& layer, LayerKind kind,
                       Blocks& blocks) {
  const bool bias = builder.config.attention_bias;
  const AttentionOptions options = {
      .qkv_bias = bias, .output_bias = bias, .query_key_norm = true, .gated = true};
  blocks.push_back(kind.linear_attention ? make_delta_net(builder, layer)
                                         : make_attention(builder, layer, options));
  blocks.push_back(kind.experts ? make_experts(builder, layer) : make_mlp(builder, layer));
}

const std::vector<Family>& families() {
  static const std::vector<std::string> vision_and_draft = {"model.visual", "visual", "mtp"};
  static const std::vector<Family> all = {
      {"llama", add_llama_layer},
      {"qwen2", add_qwen2_layer},
      {"qwen3", add_qwen3_layer},
      {"qwen3_moe", add_qwen3_layer},
      {"qwen3_5", add_qwen3_5_layer, /*gain_offset=*/1, vision_and_draft},
      {"qwen3_5_moe", add_qwen3_5_layer, /*gain_offset=*/1, vision_and_draft},
  };
  return all;
}

}  // namespace

std::vector<std::string_view> known_model_types() {
  std::vector<std::string_view> types(families().size());
  std::ranges::transform(families(), types.begin(), &Family::model_type);
  return types;
}

const Family& find_family(const ModelConfig& config) {
  const auto family = std::ranges::find(families(), config.model_type, &Family::model_type);
  OCTAVO_CHECK(family != families().end());
  return *family;
}

}  // namespace octavo
