#include "model/families/parts/family.h"

namespace octavo {
namespace {

// Llama with four multipliers.
Architecture scaled_decoder(const Config& config) {
  Architecture model = read_decoder(config, {.max_position_embeddings = 2048, .eos_token_id = 2});
  read_attention_bias(config, model);
  const auto factor = [&](const char* key) { return config.number(key, 1e-6, 1e6).value_or(1); };
  model.embedding_scale = factor("embedding_multiplier");
  model.logit_scale = 1 / factor("logits_scaling");
  for (LayerLayout& layer : model.layers) {
    layer.attention().score_scale = factor("attention_multiplier");
    layer.residual_scale = factor("residual_multiplier");
  }
  return model;
}

Architecture granite(const Config& config) {
  Architecture model = scaled_decoder(config);
  read_mlp_bias(config, model);
  return model;
}

Architecture granitemoe(const Config& config) {
  Architecture model = scaled_decoder(config);
  const ExpertsLayout sizes = read_experts(config, model, {.count = 8, .chosen = 2});
  for (LayerLayout& layer : model.layers) {
    const std::string module = layer.name + ".block_sparse_moe";
    ExpertsLayout experts = name_experts(sizes, module);
    experts.router = module + ".router.layer";
    experts.renormalize = true;
    experts.stacked_gate_up = module + ".input_linear.weight";
    experts.stacked_down = module + ".output_linear.weight";
    experts.always_stacked = true;
    for (const char* name : {"w1", "w3", "w2"})
      experts.packed_names.push_back(module + ".experts.{}." + name);
    layer.feed_forward = experts;
  }
  return model;
}

}  // namespace

Family granite_family() { return {{"granite", granite}, {"granitemoe", granitemoe}}; }

}  // namespace octavo
