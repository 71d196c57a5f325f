#pragma once

#include <cmath>
#include <span>

#include "ops/weights.h"

namespace octavo {

// One row of Backend::rope_angles. The angle is rounded to FP32, as Transformers rounds it.
inline void fill_rope_angles(const RopeSpec& rope, int position, std::span<float> row) {
  const size_t pairs = rope.frequencies.size();
  for (size_t i = 0; i < pairs; ++i) {
    const float angle = static_cast<float>(position) * rope.frequencies[i];
    row[i] = std::cos(angle) * rope.gain;
    row[pairs + i] = std::sin(angle) * rope.gain;
  }
}

}  // namespace octavo
