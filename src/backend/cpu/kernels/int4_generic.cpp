// The int4 kernel for any CPU, and which one an instruction set gets.
#include <algorithm>
#include <cmath>

#include "backend/cpu/kernels/int4_kernel.h"

#define OCTAVO_INT4_TARGET

namespace octavo::cpu {
namespace {

struct Unpacked {
  static constexpr int kRows = 1;

  template <bool kRotated>
  void read(const uint8_t* codes, const uint8_t* note, const float* own_scale) {
    const int offset = kRotated ? *note % (1 << kOffsetBits) : *note;
    scale = kRotated ? static_cast<float>((*note >> kOffsetBits) + 1) : *own_scale;
    for (int column = 0; column < kInt4BlockColumns; ++column) {
      const int code = codes[column / 8 * kInt4StepBytes + column % 4] >> (column & 4) & 15;
      weights[column] = static_cast<int8_t>((kRotated ? kRotatedLevels[code] : code) + offset);
    }
  }

  void add_product(const Int4Input& input, float* sum) const {
    int32_t exact = input.start;
    for (int i = 0; i < kInt4BlockColumns; ++i) exact += weights[i] * input.codes[i];
    *sum = std::fma(static_cast<float>(exact), scale * input.scale, *sum);
  }

  int8_t weights[kInt4BlockColumns];
  float scale;
};

#include "backend/cpu/kernels/int4_walk_inl.h"

}  // namespace

void multiply_int4_generic(const Int4Format& format, std::span<const Int4Tile> tiles) {
  walk_any(format, tiles);
}

Int4Kernel int4_kernel([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::kAmx || isa == Isa::kAvx512) return multiply_int4_avx512;
  if (isa == Isa::kAvx2) return multiply_int4_avx2;
#elif defined(__aarch64__)
  if (isa == Isa::kI8mm || isa == Isa::kNeon) return multiply_int4_neon;
#endif
  return multiply_int4_generic;
}

}  // namespace octavo::cpu
