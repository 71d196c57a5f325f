#pragma once

#include <cmath>
#include <span>

#include "ops/weights.h"

namespace octavo {

// One row of Backend::rope_angles. The angle is rounded to FP32, as Transformers rounds it.
inline void fill_rope_angles(const RopeSpec& rope, int position, int sequence_tokens,
                             std::span<float> row) {
  const std::vector<float>& frequencies = rope.frequencies_for(sequence_tokens);
  const size_t pairs = frequencies.size();
  for (size_t i = 0; i < pairs; ++i) {
    const float angle = static_cast<float>(position) * frequencies[i];
    row[i] = std::cos(angle) * rope.gain;
    row[pairs + i] = std::sin(angle) * rope.gain;
  }
}

}  // namespace octavo
