#include <algorithm>
#include <climits>

#include "model/families/parts/family.h"

namespace octavo {

ExpertsLayout read_experts(const Config& config, const Architecture& model,
                           const ExpertsDefaults& defaults) {
  constexpr int kMaxExperts = 4096;
  constexpr int kMaxChosen = 64;
  config.ignore("num_local_experts output_router_logits router_aux_loss_coef");
  // Transformers saves the count under the second name.
  const char* count_key = config.has("num_experts") ? "num_experts" : "num_local_experts";
  ExpertsLayout experts = {
      .count = config.size(count_key, kMaxExperts, defaults.count),
      .chosen = config.size(defaults.chosen_key, kMaxChosen, defaults.chosen),
      .each = {.width = defaults.width == 0 ? model.intermediate_size
                                            : read_mlp_width(config, "moe_intermediate_size",
                                                             model.hidden_size, defaults.width)}};
  if (experts.chosen > experts.count) {
    config.refuse(defaults.chosen_key, fmt::format("There are only {} experts.", experts.count));
  }
  return experts;
}

ExpertsLayout name_experts(ExpertsLayout experts, const std::string& module) {
  experts.router = module + ".gate";
  experts.each = usual_mlp(module + ".experts.{}", experts.each.width);
  if (experts.shared) {
    experts.shared = usual_mlp(module + ".shared_expert", experts.shared->width);
    experts.shared_gate = module + ".shared_expert_gate";
  }
  experts.stacked_gate_up = module + ".experts.gate_up_proj";
  experts.stacked_down = module + ".experts.down_proj";
  return experts;
}

void place_sparse_experts(const Config& config, const ExpertsLayout& experts, Architecture& model) {
  const int step = config.size("decoder_sparse_step", INT_MAX, 1);
  const std::vector<int> dense = config.integers("mlp_only_layers", INT_MIN, INT_MAX);
  for (int index = step - 1; index < model.layer_count(); index += step) {
    if (std::ranges::count(dense, index) > 0) continue;
    LayerLayout& layer = model.layers[index];
    layer.feed_forward = name_experts(experts, layer.name + ".mlp");
  }
}

}  // namespace octavo
