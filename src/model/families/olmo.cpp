#include "model/families/parts/family.h"

namespace octavo {
namespace {

// Llama with each norm after its block, and norms over all queries and all keys.
Architecture with_post_norms(const Config& config, RopeDialect rope) {
  Architecture model = read_decoder(config, {.vocab_size = 50304,
                                             .max_position_embeddings = 2048,
                                             .eos_token_id = 50279,
                                             .rms_norm_eps = 1e-5,
                                             .rope = rope});
  read_attention_bias(config, model);
  for (LayerLayout& layer : model.layers) {
    layer.mixer_branch = layer.feed_forward_branch = {};
    add_post_norms(model, layer);
    add_head_norms(model, layer);
    layer.attention().norms_span_heads = true;
  }
  return model;
}

Architecture olmo2(const Config& config) { return with_post_norms(config, RopeDialect::kUsual); }

Architecture olmo3(const Config& config) {
  Architecture model = with_post_norms(config, RopeDialect::kByLayerType);
  read_windows(config, {.usual_size = 4096, .has_window = [](int layer) { return layer % 4 != 3; }},
               model);
  read_rope_by_layer_type(config, {.full_theta = 5e5, .window_theta = 5e5}, model);
  return model;
}

}  // namespace

Family olmo_family() { return {{"olmo2", olmo2}, {"olmo3", olmo3}}; }

}  // namespace octavo
