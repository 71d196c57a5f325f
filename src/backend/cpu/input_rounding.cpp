// The loops have no branches and compare magnitudes as integers, so the compiler vectorises them.
#include "backend/cpu/input_rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ops/numerics.h"

namespace octavo::cpu {
namespace {

int32_t bits_of(float value) { return std::bit_cast<int32_t>(value); }
float float_of(int32_t bits) { return std::bit_cast<float>(bits); }

// Adding 2^23 steps rounds a magnitude to whole steps, ties to even.
float to_steps(float magnitude, float step) {
  const float rounder = step * 0x1p23F;
  return magnitude + rounder - rounder;
}

float nearest_float8(float value) {
  constexpr int32_t kExponentBits = 0x7F800000;
  const int32_t magnitude = std::min(bits_of(std::abs(value)), bits_of(kFloat8Max));
  const float power = float_of(std::max(magnitude & kExponentBits, bits_of(0x1p-6F)));
  return std::copysign(to_steps(float_of(magnitude), power / 8), value);
}

float nearest_int8(float value) {
  const int32_t most = bits_of(value) < 0 ? bits_of(128) : bits_of(127);
  return std::copysign(to_steps(float_of(std::min(bits_of(std::abs(value)), most)), 1), value);
}

template <float (*kNearest)(float)>
void round_with_scale(float scale, std::span<float> values) {
  // Saturation would hide an infinity or a NaN. Times zero, either is NaN.
  for (float& value : values) value = kNearest(value / scale) * scale + value * 0;
}

float largest_magnitude(std::span<const float> values) {
  int32_t largest = 0;
  for (const float value : values) largest = std::max(largest, bits_of(std::abs(value)));
  return float_of(largest);
}

}  // namespace

void round_inputs(const InputRounding& rounding, std::span<float> values) {
  const size_t width = rounding.group_columns > 0 ? rounding.group_columns : values.size();
  for (size_t first = 0; first < values.size(); first += width) {
    const std::span<float> group = values.subspan(first, std::min(width, values.size() - first));
    const float scale = rounding.static_scale
                            ? *rounding.static_scale
                            : largest_magnitude(group) / dynamic_input_range(rounding.dtype);
    if (scale == 0) continue;
    rounding.dtype == DType::kInt8 ? round_with_scale<nearest_int8>(scale, group)
                                   : round_with_scale<nearest_float8>(scale, group);
  }
}

}  // namespace octavo::cpu
