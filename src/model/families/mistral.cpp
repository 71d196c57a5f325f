#include "model/families/parts/family.h"

namespace octavo {
namespace {

Architecture mistral(const Config& config) {
  Architecture model = read_decoder(config, {.intermediate_size = 14336,
                                             .num_key_value_heads = 8,
                                             .max_position_embeddings = 131072,
                                             .eos_token_id = 2});
  read_windows(config, {.usual_size = 4096}, model);
  return model;
}

// Its queries grow with their position.
Architecture ministral3(const Config& config) {
  if (!config.is_set("rope_parameters") && !config.is_set("rope_scaling")) {
    config.refuse("rope_parameters", "This architecture needs it.");
  }
  Architecture model = read_decoder(config, {.vocab_size = 131072,
                                             .intermediate_size = 14336,
                                             .num_hidden_layers = 34,
                                             .num_key_value_heads = 8,
                                             .head_dim = 128,
                                             .max_position_embeddings = 262144,
                                             .eos_token_id = 2,
                                             .rms_norm_eps = 1e-5,
                                             .rope = RopeDialect::kGrowingQueries});
  read_windows(config, {.follows_layer_types = false}, model);
  return model;
}

// Either of those, beside a vision tower.
Architecture mistral3(const Config& config) {
  const std::string text_type = config.text("model_type").value_or("mistral");
  if (text_type != "mistral" && text_type != "ministral3") {
    config.refuse("model_type", "The text part must be mistral or ministral3.");
  }
  Architecture model = text_type == "mistral" ? mistral(config) : ministral3(config);
  model.tie_word_embeddings |=
      config.whole.flag("tie_word_embeddings").value_or(text_type != "mistral");
  model.auto_class = "AutoModelForImageTextToText";
  leave_out_towers(config,
                   "vision_config image_token_index multimodal_projector_bias projector_hidden_act "
                   "spatial_merge_size vision_feature_layer",
                   {"vision_tower", "multi_modal_projector"}, model);
  return model;
}

}  // namespace

Family mistral_family() {
  return {{"mistral", mistral},
          {"ministral", mistral},
          {"ministral3", ministral3},
          {.name = "mistral3", .read = mistral3, .is_multimodal = true}};
}

}  // namespace octavo
