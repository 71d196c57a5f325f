#include "model/families/parts/family.h"

namespace octavo {
namespace {

Architecture qwen2(const Config& config) {
  Architecture model = read_decoder(
      config, {.vocab_size = 151936, .intermediate_size = 22016, .num_key_value_heads = 32});
  for (LayerLayout& layer : model.layers) layer.attention().qkv_bias = true;
  read_later_windows(config, model);
  return model;
}

}  // namespace

Family qwen2_family() { return {{"qwen2", qwen2}}; }

}  // namespace octavo
