#include "model/families/parts/hybrid.h"

namespace octavo {
namespace {

Architecture with_draft_head(const Config& config, DecoderDefaults defaults) {
  constexpr UnbuiltKey kDense[] = {
      {"mlp_only_layers", "A dense layer among this family's experts", "[[]]"}};
  for (const Settings& level : {config.whole, Settings(config)}) {
    refuse_unbuilt_keys(level, kDense, kWouldAnswerOtherwise);
  }
  defaults.vocab_size = 248320;
  defaults.partial_rotary_factor = 0.25;
  Architecture model = read_hybrid(config, defaults);
  add_draft_head(config, model);
  model.may_see_images = config.whole.has("vision_config");
  return model;
}

Architecture qwen3_5(const Config& config) {
  return with_draft_head(config, {.intermediate_size = 12288, .num_key_value_heads = 4});
}

Architecture qwen3_5_moe(const Config& config) {
  Architecture model = with_draft_head(config, {.hidden_size = 2048,
                                                .intermediate_size = 0,
                                                .num_hidden_layers = 40,
                                                .num_key_value_heads = 2});
  const ExpertsLayout experts =
      read_experts_with_shared(config, model, {.count = 256, .chosen = 8, .width = 512});
  for (LayerLayout& layer : model.layers)
    layer.feed_forward = name_experts(experts, layer.name + ".mlp");
  LayerLayout& drafting = model.draft_head->layer;
  drafting.feed_forward = name_experts(experts, drafting.name + ".mlp");
  return model;
}

}  // namespace

Family qwen3_5_family() {
  return {{.name = "qwen3_5", .read = qwen3_5, .is_multimodal = true},
          {.name = "qwen3_5_moe", .read = qwen3_5_moe, .is_multimodal = true}};
}

}  // namespace octavo
