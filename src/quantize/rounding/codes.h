// The codes of int8, int4 and FP8. The loops are inline, since error feedback calls them for each
// column of a panel.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/number_formats.h"

namespace octavo {

inline constexpr float kInt8Max = 127;
inline constexpr float kInt4Max = 7;

// The least positive value of `stored_as` with which `largest` fits the range of `codes`.
float scale_for(float largest, DType codes, DType stored_as);

// Replaces each value by the nearest code's. Adding a large number drops the bits below the
// code's last one, with ties to even.
inline void round_to_codes(DType dtype, std::span<float> values) {
  if (is_integer(dtype)) {
    const float most = dtype == DType::kInt8 ? kInt8Max : kInt4Max;
    for (float& value : values) {
      value = (std::min(std::max(value, -most - 1), most) + 0x1.8p23F) - 0x1.8p23F;
    }
    return;
  }
  for (float& value : values) {
    const float limited = std::min(std::max(value, -kFloat8Max), kFloat8Max);
    const auto binade = std::bit_cast<float>(std::bit_cast<uint32_t>(limited) & 0x7F800000U);
    const float rounder = std::max(binade, 0x1p-6F) * 0x1.8p20F;
    value = (limited + rounder) - rounder;
  }
}

// `codes` come from round_to_codes, so nothing is left to round, and the loops have no branch.
// An int4 code takes a whole byte here.
inline void store_codes(DType dtype, std::span<const float> codes, std::byte* out) {
  if (is_integer(dtype)) {
    for (const float code : codes) *out++ = static_cast<std::byte>(static_cast<int>(code));
    return;
  }
  for (const float code : codes) {
    const float magnitude = std::abs(code);
    const int normal = (std::bit_cast<int>(magnitude) - std::bit_cast<int>(0x1p-7F)) >> 20;
    const auto subnormal = static_cast<int>(magnitude * 0x1p9F);
    *out++ =
        static_cast<std::byte>((magnitude < 0x1p-6F ? subnormal : normal) | (code < 0 ? 0x80 : 0));
  }
}

}  // namespace octavo
