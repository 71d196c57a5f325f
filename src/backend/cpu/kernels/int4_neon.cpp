// Int4 kernel for NEON's dot product.
#if defined(__aarch64__)

#include <arm_neon.h>

#include <algorithm>

#include "backend/cpu/kernels/int4_kernel.h"

#define OCTAVO_INT4_TARGET __attribute__((target("arch=armv8.2-a+dotprod")))

namespace octavo::cpu {
namespace {

// Two vectors of four rows, so that a token's codes are loaded half as often.
struct Unpacked {
  static constexpr int kRows = 8;

  template <bool kRotated>
  OCTAVO_INT4_TARGET void read(const uint8_t* codes, const uint8_t* notes,
                               const float* own_scales) {
    const uint16x8_t all = vmovl_u8(vld1_u8(notes));
    const uint8x16_t table = vld1q_u8(kRotatedLevels.data());
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) {
      uint32x4_t own = vmovl_u16(v == 0 ? vget_low_u16(all) : vget_high_u16(all));
      if (kRotated) {
        scales[v] = vcvtq_f32_u32(vaddq_u32(vshrq_n_u32(own, kOffsetBits), vdupq_n_u32(1)));
        own = vandq_u32(own, vdupq_n_u32((1 << kOffsetBits) - 1));
      } else {
        scales[v] = vld1q_f32(own_scales + 4 * v);
      }
      const uint8x16_t offsets = vreinterpretq_u8_u32(vmulq_n_u32(own, 0x01010101U));
#pragma GCC unroll 8
      for (int quad = 0; quad < 8; ++quad) {
        const uint8x16_t pairs = vld1q_u8(codes + quad / 2 * kInt4StepBytes + 16 * v);
        const uint8x16_t half =
            quad % 2 == 0 ? vandq_u8(pairs, vdupq_n_u8(15)) : vshrq_n_u8(pairs, 4);
        weights[v][quad] =
            vreinterpretq_s8_u8(vaddq_u8(kRotated ? vqtbl1q_u8(table, half) : half, offsets));
      }
    }
  }

  OCTAVO_INT4_TARGET void add_product(const Int4Input& input, float* sums) const {
    const int8x16_t codes[] = {vld1q_s8(input.codes), vld1q_s8(input.codes + 16)};
#pragma GCC unroll 2
    for (int v = 0; v < 2; ++v) {
      int32x4_t exact = vdupq_n_s32(input.start);
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        exact = vdotq_laneq_s32(exact, weights[v][4 * half], codes[half], 0);
        exact = vdotq_laneq_s32(exact, weights[v][4 * half + 1], codes[half], 1);
        exact = vdotq_laneq_s32(exact, weights[v][4 * half + 2], codes[half], 2);
        exact = vdotq_laneq_s32(exact, weights[v][4 * half + 3], codes[half], 3);
      }
      vst1q_f32(sums + 4 * v, vfmaq_f32(vld1q_f32(sums + 4 * v), vcvtq_f32_s32(exact),
                                        vmulq_n_f32(scales[v], input.scale)));
    }
  }

  int8x16_t weights[2][8];
  float32x4_t scales[2];
};

#include "backend/cpu/kernels/int4_walk_inl.h"

}  // namespace

void multiply_int4_neon(const Int4Format& format, std::span<const Int4Tile> tiles) {
  walk_any(format, tiles);
}

}  // namespace octavo::cpu

#endif
