// The number formats of checkpoints and caches. Every narrowing rounds to nearest, ties to even.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace octavo {

// kFloat8 is E4M3FN: no infinity, and NaN at 0x7F and 0xFF.
// kInt4 is unsigned, and the first of two values has the low half of their byte.
enum class DType { kFloat32, kFloat16, kBFloat16, kFloat8, kInt8, kInt4 };

inline constexpr float kFloat8Max = 448;
inline constexpr float kFloat16Max = 65504;

// Rounded up to a byte.
constexpr size_t size_of(DType dtype) {
  if (dtype == DType::kFloat32) return 4;
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? 2 : 1;
}

constexpr size_t bytes_of(DType dtype, size_t count) {
  return dtype == DType::kInt4 ? (count + 1) / 2 : count * size_of(dtype);
}

constexpr bool is_integer(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kInt4; }

// As vLLM's flags spell them: "float32", "float16", "bfloat16", "fp8", "int8" and "int4".
std::string_view name_of(DType dtype);

inline float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }
float from_float16(uint16_t bits);
float from_float8(uint8_t bits);

uint16_t to_bfloat16(float value);
// These two saturate at their largest finite value, as a cache should.
uint16_t to_float16(float value);
uint8_t to_float8(float value);

// Widens `out.size()` values. `stored` need not be aligned.
void widen_to_float(DType dtype, std::span<const std::byte> stored, std::span<float> out);

}  // namespace octavo
