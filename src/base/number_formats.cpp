#include "base/number_formats.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace octavo {
namespace {

constexpr int kFloatMantissaBits = 23;
constexpr int kFloatBias = 127;

// A narrow float without its sign bit.
template <int kMantissaBits, int kBias>
struct Magnitude {
  static constexpr int kDroppedBits = kFloatMantissaBits - kMantissaBits;
  static constexpr uint32_t kBiasChange = uint32_t{kFloatBias - kBias} << kFloatMantissaBits;
  static constexpr float kSmallestNormal =
      std::bit_cast<float>(kBiasChange + (1U << kFloatMantissaBits));
  static constexpr float kSubnormalStep = kSmallestNormal / (1 << kMantissaBits);

  static float widen(uint32_t bits) {
    if (bits >> kMantissaBits == 0) return static_cast<float>(bits) * kSubnormalStep;
    return std::bit_cast<float>((bits << kDroppedBits) + kBiasChange);
  }

  static uint32_t narrow(float value) {
    if (value < kSmallestNormal) return static_cast<uint32_t>(std::rint(value / kSubnormalStep));
    const uint32_t bits = std::bit_cast<uint32_t>(value) - kBiasChange;
    return (bits + (1U << (kDroppedBits - 1)) - 1 + ((bits >> kDroppedBits) & 1)) >> kDroppedBits;
  }
};

using Float16 = Magnitude<10, 15>;
using Float8 = Magnitude<3, 7>;

template <class Stored, class Widen>
void widen_each(std::span<const std::byte> stored, std::span<float> out, Widen widen) {
  for (size_t i = 0; i < out.size(); ++i) {
    Stored value;
    std::memcpy(&value, stored.data() + i * sizeof value, sizeof value);
    out[i] = widen(value);
  }
}

}  // namespace

std::string_view name_of(DType dtype) {
  constexpr std::array kNames = {"float32", "float16", "bfloat16", "fp8", "int8", "int4"};
  return kNames[static_cast<size_t>(dtype)];
}

float from_float16(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFFU;
  if (magnitude > 0x7C00) return std::numeric_limits<float>::quiet_NaN();
  const float value =
      magnitude == 0x7C00 ? std::numeric_limits<float>::infinity() : Float16::widen(magnitude);
  return (bits & 0x8000) != 0 ? -value : value;
}

float from_float8(uint8_t bits) {
  const uint32_t magnitude = bits & 0x7FU;
  if (magnitude == 0x7F) return std::numeric_limits<float>::quiet_NaN();
  return (bits & 0x80) != 0 ? -Float8::widen(magnitude) : Float8::widen(magnitude);
}

uint16_t to_bfloat16(float value) {
  if (std::isnan(value)) return 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

uint16_t to_float16(float value) {
  if (std::isnan(value)) return 0x7E00;
  return (std::signbit(value) ? 0x8000 : 0) |
         Float16::narrow(std::min(std::abs(value), kFloat16Max));
}

uint8_t to_float8(float value) {
  if (std::isnan(value)) return 0x7F;
  return (std::signbit(value) ? 0x80 : 0) | Float8::narrow(std::min(std::abs(value), kFloat8Max));
}

void widen_to_float(DType dtype, std::span<const std::byte> stored, std::span<float> out) {
  OCTAVO_CHECK(stored.size() >= bytes_of(dtype, out.size()));
  static const auto float8_values = [] {
    std::array<float, 256> values{};
    for (size_t bits = 0; bits < values.size(); ++bits) values[bits] = from_float8(bits);
    return values;
  }();
  switch (dtype) {
    case DType::kFloat32:
      return widen_each<float>(stored, out, [](float value) { return value; });
    case DType::kFloat16:
      return widen_each<uint16_t>(stored, out, [](uint16_t bits) { return from_float16(bits); });
    case DType::kBFloat16:
      return widen_each<uint16_t>(stored, out, [](uint16_t bits) { return from_bfloat16(bits); });
    case DType::kFloat8:
      return widen_each<uint8_t>(stored, out, [](uint8_t bits) { return float8_values[bits]; });
    case DType::kInt8:
      return widen_each<int8_t>(stored, out, [](int8_t code) { return static_cast<float>(code); });
    case DType::kInt4:
      for (size_t i = 0; i < out.size(); ++i) {
        out[i] = static_cast<float>(static_cast<unsigned>(stored[i / 2]) >> (i % 2 * 4) & 15U);
      }
  }
}

}  // namespace octavo
