// The int8 micro-kernels: some tokens times one group of 32 weight rows, exact in int32.
//
// A group is two panels of 16 rows, each laid out as panel[column / 4][row][column % 4]. So a
// cache line is one step of a dot-product instruction and a lane is one row: no horizontal sums.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "base/machine.h"

namespace octavo::cpu {

struct CodeTile;

inline constexpr int kPanelRows = 16;
inline constexpr int kGroupRows = 2 * kPanelRows;
inline constexpr int kQuadColumns = 4;
inline constexpr int kPanelStepBytes = kPanelRows * kQuadColumns;
// A kernel may take this many columns as a unit, and keep notes on each.
inline constexpr int kBlockColumns = 16;

// Beside a group: a bit for each block of each panel, in whole cache lines.
constexpr int mark_bytes(int columns) { return round_up(2 * columns / kBlockColumns / 8, 64); }

struct TokenBlock {
  int8_t codes[kBlockColumns];
  int8_t lane_starts[kQuadColumns];
};

// A token's codes, and then its blocks.
constexpr int token_bytes(int columns) {
  return columns + columns / kBlockColumns * static_cast<int>(sizeof(TokenBlock));
}
constexpr int max_spills(int columns) { return 2 * columns / kQuadColumns; }

// AMX reads codes and writes sums for this many tokens at a time, so both need room for that.
inline constexpr int kTileTokens = 16;

// Above this many columns a sum could pass 2^31.
inline constexpr int kMaxInt8Columns = 131008;

// Memory is read fastest in a few long streams that lie far apart, each prefetched a short way
// ahead. On an EPYC Milan four of them read a fifth faster than a group's two panels.
inline constexpr int kStreams = 4;
inline constexpr int kStreamPrefetchBytes = 512;
// With more tokens than this, the arithmetic sets the pace.
inline constexpr int kMaxStreamTokens = 3;

// A part of four neighbouring codes that Int8Kernel::prepare moved out of the main loop.
struct Spill {
  int32_t quad;
  int8_t codes[kQuadColumns];
};

struct Int8Token {
  // These two have room for token_bytes and max_spills.
  int8_t* codes;
  Spill* spills;
  int32_t spill_count;
  int32_t spill_sum;
  int32_t code_sum;
};

struct Int8Tile {
  const uint8_t* group;
  const uint8_t* marks;
  // The group of the next call, to prefetch.
  const uint8_t* upcoming;
  // A multiple of 64.
  int columns;
  // Their codes lie `code_stride` bytes apart.
  const Int8Token* tokens;
  int token_count;
  ptrdiff_t code_stride;
  // Receives sums[token][row].
  int32_t* sums;
  // If not null, where the first token's results will go, to prefetch.
  const float* outputs;
  ptrdiff_t output_stride;

  ptrdiff_t panel_bytes() const { return ptrdiff_t{columns} * kPanelRows; }
};

struct Int8Kernel {
  // Added to every stored weight, where the instruction wants one side unsigned.
  uint8_t weight_offset;
  // If not null, to be called on each group once it is packed.
  void (*mark)(const uint8_t* group, int columns, uint8_t* marks);
  // If not null, to be called on each token once its codes and their sum are set.
  void (*prepare)(Int8Token& token, int columns);
  void (*multiply)(const Int8Tile& tile);
  // The same for up to kStreams tiles of equal width, each of at most `stream_tokens` tokens. It
  // reads their groups side by side.
  void (*multiply_streams)(std::span<const Int8Tile> tiles);
  int stream_tokens;
  // `multiply` is fastest for a multiple of this many tokens.
  int run_tokens = 8;
  // Codes of this size stay in the second-level cache of the processors that have the kernel.
  int block_bytes = 160 << 10;
  // If not null, it stands in for the vector kernel of this name.
  void (*multiply_codes)(const CodeTile& tile) = nullptr;
};

// Each is defined only on its own architecture.
extern const Int8Kernel kInt8Generic;
extern const Int8Kernel kInt8Avx2;
extern const Int8Kernel kInt8Avx512;
extern const Int8Kernel kInt8Avx512Signed;
extern const Int8Kernel kInt8Amx;
extern const Int8Kernel kInt8Neon;
extern const Int8Kernel kInt8I8mm;

const Int8Kernel& int8_kernel(Isa isa);

// Whether a kernel without `mark` or `prepare` gives the plain one's sums. If not, it warns.
bool passes_trial(const Int8Kernel& kernel);

// Calls run.template operator()<n>(first token) over the tile, with n as large as kMost allows.
template <int kMost, class Run>
inline void for_each_token_run(int first, int token_count, const Run& run) {
  for (; first + kMost <= token_count; first += kMost) run.template operator()<kMost>(first);
  if constexpr (kMost > 1) for_each_token_run<kMost - 1>(first, token_count, run);
}

}  // namespace octavo::cpu
