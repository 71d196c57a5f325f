// The int4 micro-kernels: some tokens times one group of 32 weight rows, as ops/int4_weights.h has
// them. A block's sum is exact, and blocks are added in order, so all kernels give the same bits.
//
// The rows' scales come first. Then, for each group of columns: a float scale for each row unless
// it is rotated, a byte for each row, and its blocks. A block is [4 steps][row][4 bytes], and byte
// i has the step's columns i, in its low half, and 4 + i.
#pragma once

#include <span>

#include "backend/cpu/kernels/int8_kernel.h"
#include "ops/int4_weights.h"

namespace octavo::cpu {

inline constexpr int kInt4StepBytes = kGroupRows * kQuadColumns;
inline constexpr int kInt4BlockBytes = kGroupRows * kInt4BlockColumns / 2;

// One block of a token.
struct alignas(16) Int4Input {
  int8_t codes[kInt4BlockColumns];
  // These take off what kInt4Centre adds: for each half's columns 0 and 1 of every four, then for
  // its columns 2 and 3, modulo 2^16; and for the whole block.
  int16_t lane_starts[2][2];
  int32_t start;
  float scale;
};

struct Int4Tile {
  const std::byte* group;
  // The first token's blocks. Those of the next lie `input_stride` blocks further on.
  const Int4Input* inputs;
  ptrdiff_t input_stride;
  int token_count;
  // Receives sums[token][row].
  float* sums;
};

// It reads the tiles' groups side by side.
using Int4Kernel = void (*)(const Int4Format& format, std::span<const Int4Tile> tiles);

// Each is defined only on its own architecture.
void multiply_int4_generic(const Int4Format& format, std::span<const Int4Tile> tiles);
void multiply_int4_avx2(const Int4Format& format, std::span<const Int4Tile> tiles);
void multiply_int4_avx512(const Int4Format& format, std::span<const Int4Tile> tiles);
void multiply_int4_neon(const Int4Format& format, std::span<const Int4Tile> tiles);

Int4Kernel int4_kernel(Isa isa);

}  // namespace octavo::cpu
