#pragma once

#include "model/families/parts/family.h"

namespace octavo {

inline constexpr int kMaxPositions = 1 << 24;

// `settings` is config.json, in the old or the new spelling, and `stated_positions` its
// max_position_embeddings.
RopeConfig read_rope_config(const Settings& settings, int head_dim, int stated_positions,
                            DecoderDefaults defaults);

// The context that scaling reaches, by vLLM's rule.
double scaled_positions(const RopeConfig& rope, int stated_positions);

}  // namespace octavo
