#include "model/attention.h"
#include "model/experts.h"
#include "model/families.h"
#include "model/mlp.h"

namespace octavo {
namespace {

void add_layer(ModelBuilder& builder, const std::string& layer, LayerKind kind, Blocks& blocks) {
  const bool bias = builder.config.attention_bias;
  blocks.push_back(make_attention(builder, layer,
                                  {.qkv_bias = bias, .output_bias = bias, .query_key_norm = true}));
  blocks.push_back(kind.experts ? make_experts(builder, layer) : make_mlp(builder, layer));
}

}  // namespace

Family qwen3_family() {
  const ModelType dense = {.name = "qwen3",
                           .vocab_size = 151936,
                           .intermediate_size = 22016,
                           .num_key_value_heads = 32,
                           .head_dim = 128,
                           .reads_attention_bias = true,
                           .window = ModelType::Window::kIfSwitchedOn};
  const ModelType with_experts = {
      .name = "qwen3_moe",
      .vocab_size = 151936,
      .hidden_size = 2048,
      .intermediate_size = 6144,
      .num_hidden_layers = 24,
      .num_key_value_heads = 4,
      .experts = {.num_experts = 128, .num_experts_per_tok = 8, .moe_intermediate_size = 768},
      .reads_attention_bias = true,
      .window = ModelType::Window::kIfSwitchedOn};
  return {.types = {dense, with_experts}, .add_layer = add_layer};
}

}  // namespace octavo
