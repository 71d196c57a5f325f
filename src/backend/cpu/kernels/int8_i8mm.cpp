// Int8 kernel for Arm's matrix multiply: up to eight tokens times eight rows, in sixteen
// accumulators.
//
// smmla multiplies two tokens by two rows over eight columns, which is twice the work of sdot. Two
// steps of a panel are zipped into that shape, so the weights lie as they do for NEON, whose kernel
// takes a token that has no partner.
#if defined(__aarch64__)

#include <arm_neon.h>

#include "backend/cpu/kernels/int8_kernel.h"

#define OCTAVO_I8MM __attribute__((target("arch=armv8.2-a+dotprod+i8mm")))

namespace octavo::cpu {
namespace {

constexpr int kPassRows = 8;
constexpr int kRowPairs = kPassRows / 2;
constexpr int kPassTokenPairs = 4;
constexpr int kStepColumns = 2 * kQuadColumns;

template <int kTokenPairs>
OCTAVO_I8MM void multiply_pass(const Int8Tile& tile, int first_row, int first_token) {
  const auto* steps =
      reinterpret_cast<const int32_t*>(tile.group + first_row / kPanelRows * tile.panel_bytes()) +
      first_row % kPanelRows;
  const int8_t* codes = tile.tokens[first_token].codes;

  // Each holds two rows' sums for one token, and then for the next.
  int32x4_t sums[kTokenPairs][kRowPairs] = {};
  for (int column = 0; column < tile.columns; column += kStepColumns, steps += 2 * kPanelRows) {
    int8x16_t weights[kRowPairs];
#pragma GCC unroll 2
    for (int pair = 0; pair < kRowPairs; pair += 2) {
      const int32x4_t first = vld1q_s32(steps + 2 * pair);
      const int32x4_t second = vld1q_s32(steps + 2 * pair + kPanelRows);
      weights[pair] = vreinterpretq_s8_s32(vzip1q_s32(first, second));
      weights[pair + 1] = vreinterpretq_s8_s32(vzip2q_s32(first, second));
    }
#pragma GCC unroll 4
    for (int tokens = 0; tokens < kTokenPairs; ++tokens) {
      const int8_t* own = codes + 2 * tokens * tile.code_stride + column;
      const int8x16_t both = vcombine_s8(vld1_s8(own), vld1_s8(own + tile.code_stride));
#pragma GCC unroll 4
      for (int pair = 0; pair < kRowPairs; ++pair) {
        sums[tokens][pair] = vmmlaq_s32(sums[tokens][pair], both, weights[pair]);
      }
    }
  }
#pragma GCC unroll 4
  for (int tokens = 0; tokens < kTokenPairs; ++tokens) {
    int32_t* out = tile.sums + (first_token + 2 * tokens) * kGroupRows + first_row;
#pragma GCC unroll 4
    for (int pair = 0; pair < kRowPairs; ++pair) {
      vst1_s32(out + 2 * pair, vget_low_s32(sums[tokens][pair]));
      vst1_s32(out + 2 * pair + kGroupRows, vget_high_s32(sums[tokens][pair]));
    }
  }
}

void multiply(const Int8Tile& tile) {
  const int pairs = tile.token_count / 2;
  for_each_token_run<kPassTokenPairs>(0, pairs, [&]<int kPairs>(int first_pair) {
    for (int row = 0; row < kGroupRows; row += kPassRows) {
      multiply_pass<kPairs>(tile, row, 2 * first_pair);
    }
  });
  if (tile.token_count % 2 == 0) return;
  Int8Tile last = tile;
  last.tokens += 2 * pairs;
  last.token_count = 1;
  last.sums += 2 * pairs * kGroupRows;
  kInt8Neon.multiply(last);
}

}  // namespace

const Int8Kernel kInt8I8mm = {.weight_offset = 0, .prepare = nullptr, .multiply = multiply};

}  // namespace octavo::cpu

#endif
