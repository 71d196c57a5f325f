// Int8 kernel for NEON's dot product: up to four tokens times one panel, in sixteen accumulators.
//
// sdot takes both sides signed, and picks a quad by lane, so one load of codes serves four steps.
#if defined(__aarch64__)

#include <arm_neon.h>

#include "backend/cpu/kernels/int8_kernel.h"

#define OCTAVO_DOTPROD __attribute__((target("arch=armv8.2-a+dotprod")))

namespace octavo::cpu {
namespace {

constexpr int kVectorBytes = 16;
constexpr int kVectors = kPanelStepBytes / kVectorBytes;
constexpr int kVectorRows = kPanelRows / kVectors;

template <int kQuad, int kTokens>
OCTAVO_DOTPROD inline void accumulate(int32x4_t (&sums)[kTokens][kVectors], const int8_t* steps,
                                      const int8x16_t (&codes)[kTokens]) {
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    const int8x16_t weights = vld1q_s8(steps + kQuad * kPanelStepBytes + v * kVectorBytes);
#pragma GCC unroll 4
    for (int token = 0; token < kTokens; ++token) {
      sums[token][v] = vdotq_laneq_s32(sums[token][v], weights, codes[token], kQuad);
    }
  }
}

template <int kTokens>
OCTAVO_DOTPROD void multiply_panel(const Int8Tile& tile, int panel, int first_token) {
  const auto* steps = reinterpret_cast<const int8_t*>(tile.group + panel * tile.panel_bytes());
  const int8_t* first_codes = tile.tokens[first_token].codes;

  int32x4_t sums[kTokens][kVectors] = {};
  for (int column = 0; column < tile.columns; column += kVectorBytes) {
    int8x16_t codes[kTokens];
    for (int token = 0; token < kTokens; ++token) {
      codes[token] = vld1q_s8(first_codes + token * tile.code_stride + column);
    }
    accumulate<0>(sums, steps, codes);
    accumulate<1>(sums, steps, codes);
    accumulate<2>(sums, steps, codes);
    accumulate<3>(sums, steps, codes);
    steps += kVectorBytes * kPanelRows;
  }
  int32_t* out = tile.sums + first_token * kGroupRows + panel * kPanelRows;
#pragma GCC unroll 4
  for (int token = 0; token < kTokens; ++token, out += kGroupRows) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) vst1q_s32(out + v * kVectorRows, sums[token][v]);
  }
}

void multiply(const Int8Tile& tile) {
  for (int panel = 0; panel < 2; ++panel) {
    for_each_token_run<4>(0, tile.token_count, [&]<int kTokens>(int first) {
      multiply_panel<kTokens>(tile, panel, first);
    });
  }
}

}  // namespace

const Int8Kernel kInt8Neon = {.weight_offset = 0, .prepare = nullptr, .multiply = multiply};

}  // namespace octavo::cpu

#endif
