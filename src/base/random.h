// Counter-based random numbers: a value depends on its seed and index, and on no earlier draw.
#pragma once

#include <cstdint>

namespace octavo {

// The finalizer of SplitMix64.
constexpr uint64_t mix_bits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

constexpr uint64_t random_bits(uint64_t seed, uint64_t index) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  return mix_bits(mix_bits(seed + kGoldenRatio) + (index + 1) * kGoldenRatio);
}

// In [0, 1).
constexpr double random_fraction(uint64_t seed, uint64_t index) {
  return static_cast<double>(random_bits(seed, index) >> 11) * 0x1p-53;
}

}  // namespace octavo
