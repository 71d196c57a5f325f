#include "model/families/parts/hybrid.h"

namespace octavo {
namespace {

// As Qwen3.5 with experts, but a delta net's inputs come from two fused matrices.
Architecture qwen3_next(const Config& config) {
  Architecture model = read_hybrid(config, {.vocab_size = 151936,
                                            .hidden_size = 2048,
                                            .intermediate_size = 5632,
                                            .num_hidden_layers = 48,
                                            .num_key_value_heads = 2,
                                            .partial_rotary_factor = 0.25});
  for (LayerLayout& layer : model.layers) {
    DeltaNetLayout* delta_net = std::get_if<DeltaNetLayout>(&layer.mixer);
    if (delta_net == nullptr) continue;
    delta_net->qkv = delta_net->output_gate = layer.name + ".linear_attn.in_proj_qkvz";
    delta_net->decay_gate = delta_net->update_gate = layer.name + ".linear_attn.in_proj_ba";
  }
  ExpertsLayout experts =
      read_experts_with_shared(config, model, {.count = 512, .chosen = 10, .width = 512});
  experts.renormalize = config.flag("norm_topk_prob").value_or(true);
  place_sparse_experts(config, experts, model);
  add_draft_head(config, model);
  LayerLayout& drafting = model.draft_head->layer;
  drafting.feed_forward = name_experts(experts, drafting.name + ".mlp");
  return model;
}

}  // namespace

Family qwen3_next_family() { return {{"qwen3_next", qwen3_next}}; }

}  // namespace octavo
