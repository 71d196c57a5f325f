#include "model/attention.h"
#include "model/families.h"
#include "model/mlp.h"

namespace octavo {

void add_llama_layer(ModelBuilder& builder, const std::string& layer, LayerKind /*kind*/,
                     Blocks& blocks) {
  const bool bias = builder.config.attention_bias;
  blocks.push_back(make_attention(builder, layer, {.qkv_bias = bias, .output_bias = bias}));
  blocks.push_back(make_mlp(builder, layer, {.bias = builder.config.mlp_bias}));
}

Family llama_family() {
  const ModelType type = {.name = "llama",
                          .vocab_size = 32000,
                          .intermediate_size = 11008,
                          .max_position_embeddings = 2048,
                          .eos_token_id = 2,
                          .reads_attention_bias = true,
                          .reads_mlp_bias = true};
  return {.types = {type}, .add_layer = add_llama_layer};
}

}  // namespace octavo
