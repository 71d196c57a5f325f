#include "model/attention.h"
#include "model/families.h"
#include "model/mlp.h"

namespace octavo {
namespace {

void add_layer(ModelBuilder& builder, const std::string& layer, LayerKind /*kind*/,
               Blocks& blocks) {
  blocks.push_back(make_attention(builder, layer, {.qkv_bias = true}));
  blocks.push_back(make_mlp(builder, layer));
}

}  // namespace

Family qwen2_family() {
  const ModelType type = {.name = "qwen2",
                          .vocab_size = 151936,
                          .intermediate_size = 22016,
                          .num_key_value_heads = 32,
                          .window = ModelType::Window::kIfSwitchedOn};
  return {.types = {type}, .add_layer = add_layer};
}

}  // namespace octavo
