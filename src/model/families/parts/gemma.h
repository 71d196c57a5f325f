#pragma once

#include "model/families/parts/family.h"

namespace octavo {

// What Gemma 3 and 4 share: GeGLU, norms before and after each block and on the heads, a scaled
// embedding, and a cap on the logits. Windows and RoPE are left to the family.
Architecture read_gemma(const Config& config, DecoderDefaults defaults);

struct FullLayers {
  int head_dim = 0;
  int kv_heads = 0;

  bool operator==(const FullLayers&) const = default;
};

// The sizes that `per_layer_config` gives to the layers without a window, which is all it may do.
FullLayers read_per_layer_config(const Config& config, const Architecture& model);

}  // namespace octavo
