#include <climits>

#include "model/families/parts/family.h"

namespace octavo {
namespace {

// Llama, except that some layers have no positions.
Architecture smollm3(const Config& config) {
  Architecture model = read_decoder(config, {.vocab_size = 128256,
                                             .hidden_size = 2048,
                                             .num_hidden_layers = 36,
                                             .num_attention_heads = 16,
                                             .num_key_value_heads = 4,
                                             .rope_theta = 2e6,
                                             .eos_token_id = 128001,
                                             .tie_word_embeddings = true});
  read_attention_bias(config, model);
  read_mlp_bias(config, model);

  // Despite its name, the list has a 1 for each layer with RoPE.
  const std::vector<int> has_rope = config.integers("no_rope_layers", 0, 1);
  const bool listed = config.has("no_rope_layers");
  if (listed && has_rope.size() < model.layers.size()) {
    config.refuse("no_rope_layers", "It needs one entry a layer.");
  }
  const int interval = config.size("no_rope_layer_interval", INT_MAX, 4);
  for (int index = 0; index < model.layer_count(); ++index) {
    if (listed ? has_rope[index] == 0 : (index + 1) % interval == 0) {
      model.layers[index].attention().rope.reset();
    }
  }
  const auto lacks_rope = [&](int index) { return !model.layers[index].attention().rope; };
  read_windows(config, {.needs_switch = true, .has_window = lacks_rope}, model);
  return model;
}

}  // namespace

Family smollm3_family() { return {{"smollm3", smollm3}}; }

}  // namespace octavo
