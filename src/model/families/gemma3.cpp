#include <climits>
#include <cmath>

#include "model/families/parts/gemma.h"

namespace octavo {
namespace {

Architecture gemma3(const Config& config) {
  Architecture model =
      read_gemma(config, {.vocab_size = 262208, .num_hidden_layers = 26, .gain_offset = 1});
  const double scalar = config.number("query_pre_attn_scalar", 1e-3, 1e6).value_or(256);
  for (LayerLayout& layer : model.layers) layer.attention().score_scale = 1 / std::sqrt(scalar);

  config.ignore("_sliding_window_pattern");
  const int period = config.size("sliding_window_pattern", INT_MAX, 6);
  const auto has_window = [&](int layer) { return (layer + 1) % period != 0; };
  read_windows(config, {.usual_size = 4096, .has_window = has_window}, model);
  read_rope_by_layer_type(config, {1e6, 1e4, "rope_local_base_freq"}, model);
  leave_out_towers(
      config, "vision_config mm_tokens_per_image boi_token_index eoi_token_index image_token_index",
      {"vision_tower", "multi_modal_projector"}, model);
  return model;
}

}  // namespace

Family gemma3_family() { return {{.name = "gemma3", .read = gemma3, .is_multimodal = true}}; }

}  // namespace octavo
