#include "model/families/parts/family.h"

namespace octavo {
namespace {

Architecture with_head_norms(const Config& config, const DecoderDefaults& defaults) {
  Architecture model = read_decoder(config, defaults);
  read_attention_bias(config, model);
  for (LayerLayout& layer : model.layers) add_head_norms(model, layer);
  return model;
}

Architecture qwen3(const Config& config) {
  Architecture model = with_head_norms(config, {.vocab_size = 151936,
                                                .intermediate_size = 22016,
                                                .num_key_value_heads = 32,
                                                .head_dim = 128});
  read_later_windows(config, model);
  return model;
}

Architecture qwen3_moe(const Config& config) {
  Architecture model = with_head_norms(config, {.vocab_size = 151936,
                                                .hidden_size = 2048,
                                                .intermediate_size = 6144,
                                                .num_hidden_layers = 24,
                                                .num_key_value_heads = 4});
  ExpertsLayout experts = read_experts(config, model, {.count = 128, .chosen = 8, .width = 768});
  experts.renormalize = config.flag("norm_topk_prob") == true;
  place_sparse_experts(config, experts, model);
  read_windows(config, {.usual_size = 4096, .needs_switch = true, .follows_layer_types = false},
               model);
  return model;
}

}  // namespace

Family qwen3_family() { return {{"qwen3", qwen3}, {"qwen3_moe", qwen3_moe}}; }

}  // namespace octavo
