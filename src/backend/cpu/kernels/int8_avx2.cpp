// Int8 kernel for AVX2, exact for every input.
//
// vpmaddubsw multiplies unsigned by signed bytes and adds neighbours in 16 bits. Widening each
// result takes a second multiply, so several tokens add up a block of four steps in 16 bits first.
// A 16-bit lane then holds eight products. Two things can go wrong, and both are rare after
// rotation:
//
// - A pair saturates. Weights are stored plus 128, so a pair is safe while its two codes add up to
//   at most 128 in magnitude: 255 * 128 < 2^15.
// - A lane overflows. It starts at -128 times its codes' sum, so it may wrap on the way but ends at
//   the true sum, which is at most the length of its eight weights times that of its eight codes.
//
// `prepare` moves parts of a token's codes to spills until both hold, and those get a short pass of
// their own. `mark` notes the blocks of weights that are too long, and those run as two halves.
#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "backend/cpu/kernels/int8_kernel.h"

#define OCTAVO_AVX2 __attribute__((target("avx2")))

namespace octavo::cpu {
namespace {

constexpr int kWeightOffset = 128;
constexpr int kVectorBytes = 32;
constexpr int kVectorRows = 8;
constexpr int kBlockQuads = kBlockColumns / kQuadColumns;
constexpr int kBlockBytes = kBlockQuads * kPanelStepBytes;

// The largest squared lengths of a lane's weights and codes. On SmolLM2 this split marks one block
// in a hundred, and spills one quad in a hundred for its length.
constexpr int kWeightSquares = 45000;
constexpr int kCodeSquares = INT16_MAX * INT16_MAX / kWeightSquares;
static_assert(kWeightSquares >= 2 * kBlockQuads * 64 * 64, "halved weights must pass");

// Their codes and sums fit in half of the first-level cache.
constexpr int kRunTokens = 32;
constexpr int kBlockPrefetchBytes = 1536;

inline TokenBlock* blocks_of(const Int8Token& token, int columns) {
  return reinterpret_cast<TokenBlock*>(token.codes + columns);
}

OCTAVO_AVX2 inline __m256i load(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

OCTAVO_AVX2 inline void store(__m256i value, void* to) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), value);
}

OCTAVO_AVX2 inline __m256i broadcast_quad(const int8_t* codes) {
  int32_t quad = 0;
  std::memcpy(&quad, codes, sizeof quad);
  return _mm256_set1_epi32(quad);
}

OCTAVO_AVX2 inline __m256i widen(__m256i lanes) {
  return _mm256_madd_epi16(lanes, _mm256_set1_epi16(1));
}

// Given the intrinsics, GCC regroups the sums or copies each one to another register and back.
OCTAVO_AVX2 inline void accumulate(__m256i& sum, __m256i weights, __m256i quad) {
  asm("vpaddd %1, %0, %0" : "+x"(sum) : "x"(widen(_mm256_maddubs_epi16(weights, quad))));
}

OCTAVO_AVX2 inline void accumulate_lanes(__m256i& lanes, __m256i weights, __m256i quad) {
  asm volatile("vpaddw %2, %1, %0"
               : "=x"(lanes)
               : "x"(lanes), "x"(_mm256_maddubs_epi16(weights, quad)));
}

// For each pair of signed bytes, the sum of their squares, as an unsigned number. Negating one
// side keeps a magnitude of 128 in range.
OCTAVO_AVX2 inline __m256i pair_squares(__m256i values) {
  const __m256i magnitudes = _mm256_abs_epi8(values);
  const __m256i negated = _mm256_sub_epi8(_mm256_setzero_si256(), magnitudes);
  return _mm256_abs_epi16(_mm256_maddubs_epi16(magnitudes, negated));
}

// All bits of each unsigned lane that is above `limit`.
OCTAVO_AVX2 inline __m256i above(__m256i lanes, int limit) {
  const __m256i least = _mm256_set1_epi16(static_cast<int16_t>(limit + 1));
  return _mm256_cmpeq_epi16(_mm256_max_epu16(lanes, least), lanes);
}

OCTAVO_AVX2 void mark(const uint8_t* group, int columns, uint8_t* marks) {
  std::memset(marks, 0, mark_bytes(columns));
  const __m256i offset = _mm256_set1_epi8(static_cast<char>(kWeightOffset));
  for (int block = 0; block < 2 * columns / kBlockColumns; ++block, group += kBlockBytes) {
    __m256i squares[2] = {};
    for (int v = 0; v < 2 * kBlockQuads; ++v) {
      const __m256i weights = _mm256_xor_si256(load(group + v * kVectorBytes), offset);
      squares[v % 2] = _mm256_adds_epu16(squares[v % 2], pair_squares(weights));
    }
    const __m256i too_long = above(_mm256_max_epu16(squares[0], squares[1]), kWeightSquares);
    if (_mm256_movemask_epi8(too_long) != 0) marks[block / 8] |= 1U << block % 8;
  }
}

// Moves a quad's codes to a spill, divided by `divisor`, and leaves the rest.
void spill_quad(Int8Token& token, int quad, int divisor) {
  Spill& spill = token.spills[token.spill_count++];
  spill.quad = quad;
  int8_t* codes = token.codes + quad * kQuadColumns;
  for (int i = 0; i < kQuadColumns; ++i) {
    spill.codes[i] = static_cast<int8_t>(codes[i] / divisor);
    codes[i] = static_cast<int8_t>(codes[i] - spill.codes[i]);
    token.spill_sum += spill.codes[i];
  }
}

OCTAVO_AVX2 inline __m256i pair_sums(const int8_t* codes) {
  return _mm256_maddubs_epi16(_mm256_set1_epi8(1), load(codes));
}

// Each of these looks at the two blocks from `column` on, one in each half of a vector.

OCTAVO_AVX2 inline void halve_saturating_quads(Int8Token& token, int column) {
  const __m256i unsafe = above(_mm256_abs_epi16(pair_sums(token.codes + column)), 128);
  const __m256i safe_quads = _mm256_cmpeq_epi32(unsafe, _mm256_setzero_si256());
  unsigned quads = ~_mm256_movemask_ps(_mm256_castsi256_ps(safe_quads)) & 0xFFU;
  for (; quads != 0; quads &= quads - 1) {
    spill_quad(token, column / kQuadColumns + __builtin_ctz(quads), 2);
  }
}

// Spills are widened at once, so any quad whose pairs are safe can go there whole.
OCTAVO_AVX2 inline void shorten_long_lanes(Int8Token& token, int column) {
  for (;;) {
    const __m256i pairs = pair_squares(load(token.codes + column));
    __m256i lanes = _mm256_adds_epu16(pairs, _mm256_shuffle_epi32(pairs, _MM_SHUFFLE(1, 0, 3, 2)));
    lanes = _mm256_adds_epu16(lanes, _mm256_shuffle_epi32(lanes, _MM_SHUFFLE(2, 3, 0, 1)));
    const __m256i too_long = above(lanes, kCodeSquares);
    if (_mm256_movemask_epi8(too_long) == 0) return;
    uint16_t culprits[kVectorBytes / 2];
    store(_mm256_and_si256(pairs, too_long), culprits);
    const auto pair = static_cast<int>(std::ranges::max_element(culprits) - culprits);
    spill_quad(token, column / kQuadColumns + pair / 2, 1);
  }
}

OCTAVO_AVX2 inline void store_blocks(const int8_t* codes, TokenBlock* blocks) {
  __m256i lanes = pair_sums(codes);
  lanes = _mm256_add_epi16(lanes, _mm256_shuffle_epi32(lanes, _MM_SHUFFLE(1, 0, 3, 2)));
  lanes = _mm256_add_epi16(lanes, _mm256_shuffle_epi32(lanes, _MM_SHUFFLE(2, 3, 0, 1)));
  int8_t starts[kVectorBytes];
  store(_mm256_mullo_epi16(lanes, _mm256_set1_epi16(-kWeightOffset)), starts);
  for (int half = 0; half < 2; ++half) {
    std::memcpy(blocks[half].codes, codes + half * kBlockColumns, kBlockColumns);
    std::memcpy(blocks[half].lane_starts, starts + half * kBlockColumns, kQuadColumns);
  }
}

OCTAVO_AVX2 void prepare(Int8Token& token, int columns) {
  token.spill_count = 0;
  token.spill_sum = 0;
  for (int column = 0; column < columns; column += kVectorBytes) {
    halve_saturating_quads(token, column);
    shorten_long_lanes(token, column);
    store_blocks(token.codes + column, blocks_of(token, columns) + column / kBlockColumns);
  }
}

// Adds the spills, and takes off what the weights' offset added for codes of this sum.
OCTAVO_AVX2 inline void correct(const Int8Tile& tile, const Int8Token& token, int code_sum,
                                int32_t* out) {
  constexpr int kVectors = kGroupRows / kVectorRows;
  const __m256i offset = _mm256_set1_epi32(kWeightOffset * code_sum);
  __m256i sums[kVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) {
    sums[v] = _mm256_sub_epi32(load(out + v * kVectorRows), offset);
  }
  for (int i = 0; i < token.spill_count; ++i) {
    const uint8_t* step = tile.group + token.spills[i].quad * kPanelStepBytes;
    const __m256i quad = broadcast_quad(token.spills[i].codes);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      accumulate(sums[v], load(step + v / 2 * tile.panel_bytes() + v % 2 * kVectorBytes), quad);
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) store(sums[v], out + v * kVectorRows);
}

// One panel of a tile, and some of its tokens.
class PanelWork {
 public:
  PanelWork() = default;
  PanelWork(const Int8Tile& tile, int panel, int first_token, int tokens)
      : weights_(tile.group + panel * tile.panel_bytes()),
        marks_(tile.marks),
        first_mark_(panel * tile.columns / kBlockColumns),
        codes_(blocks_of(tile.tokens[first_token], tile.columns)),
        code_stride_(tile.code_stride),
        sums_(tile.sums + first_token * kGroupRows + panel * kPanelRows),
        sums_end_(sums_ + tokens * kGroupRows) {}

  OCTAVO_AVX2 void add(int block, ptrdiff_t prefetch_bytes) const {
    const uint8_t* weights = weights_ + block * kBlockBytes;
#pragma GCC unroll 4
    for (int line = 0; line < kBlockBytes; line += kPanelStepBytes) {
      _mm_prefetch(weights + prefetch_bytes + line, _MM_HINT_T0);
    }
    const unsigned mark = first_mark_ + block;
    if ((marks_[mark / 8] >> mark % 8 & 1U) != 0) [[unlikely]] {
      return add_in_halves(weights, block);
    }
    add_short(weights, block);
  }

 private:
  // The weights stay in registers while the tokens pass.
  OCTAVO_AVX2 void add_short(const uint8_t* stored, int block) const {
    __m256i weights[2 * kBlockQuads];
#pragma GCC unroll 8
    for (int v = 0; v < 2 * kBlockQuads; ++v) weights[v] = load(stored + v * kVectorBytes);
    const auto* codes = reinterpret_cast<const int8_t*>(codes_ + block);
    const ptrdiff_t code_stride = code_stride_;
    for (int32_t *sums = sums_, *end = sums_end_; sums != end;
         sums += kGroupRows, codes += code_stride) {
      __m256i low = broadcast_quad(codes + offsetof(TokenBlock, lane_starts));
      __m256i high = low;
#pragma GCC unroll 4
      for (int step = 0; step < kBlockQuads; ++step) {
        const __m256i quad = broadcast_quad(codes + step * kQuadColumns);
        accumulate_lanes(low, weights[2 * step], quad);
        accumulate_lanes(high, weights[2 * step + 1], quad);
      }
      store(_mm256_add_epi32(widen(low), load(sums)), sums);
      store(_mm256_add_epi32(widen(high), load(sums + kVectorRows)), sums + kVectorRows);
    }
  }

  OCTAVO_AVX2 void add_in_halves(const uint8_t* weights, int block) const {
    uint8_t halves[2][kBlockBytes];
    const __m256i offset = _mm256_set1_epi8(static_cast<char>(kWeightOffset));
    for (int at = 0; at < kBlockBytes; at += kVectorBytes) {
      const __m256i half = _mm256_avg_epu8(load(weights + at), offset);
      store(half, halves[0] + at);
      store(_mm256_add_epi8(_mm256_sub_epi8(load(weights + at), half), offset), halves[1] + at);
    }
    for (const uint8_t* half : halves) add_short(half, block);
  }

  const uint8_t* weights_ = nullptr;
  const uint8_t* marks_ = nullptr;
  int first_mark_ = 0;
  const TokenBlock* codes_ = nullptr;
  ptrdiff_t code_stride_ = 0;
  int32_t* sums_ = nullptr;
  int32_t* sums_end_ = nullptr;
};

OCTAVO_AVX2 inline void clear_sums(const Int8Tile& tile) {
  std::fill_n(tile.sums, tile.token_count * kGroupRows, 0);
}

OCTAVO_AVX2 inline void add_spills(const Int8Tile& tile) {
  for (int i = 0; i < tile.token_count; ++i) {
    correct(tile, tile.tokens[i], tile.tokens[i].spill_sum, tile.sums + i * kGroupRows);
  }
}

OCTAVO_AVX2 __attribute__((flatten)) void multiply(const Int8Tile& tile) {
  clear_sums(tile);
  const int blocks = tile.columns / kBlockColumns;
  const int run = divide_up(tile.token_count, divide_up(tile.token_count, kRunTokens));
  for (int first = 0; first < tile.token_count; first += run) {
    const int tokens = std::min(run, tile.token_count - first);
    const PanelWork panels[] = {{tile, 0, first, tokens}, {tile, 1, first, tokens}};
    const uint8_t* next = first + tokens == tile.token_count ? tile.upcoming : tile.group;
    for (int block = 0; block < blocks; ++block) {
      ptrdiff_t ahead = kBlockPrefetchBytes;
      if (block * kBlockBytes + ahead >= tile.panel_bytes()) {
        ahead += next - tile.group - tile.panel_bytes();
      }
#pragma GCC unroll 2
      for (const PanelWork& panel : panels) panel.add(block, ahead);
    }
  }
  add_spills(tile);
}

OCTAVO_AVX2 __attribute__((flatten)) void multiply_blocks_side_by_side(
    std::span<const Int8Tile> tiles) {
  for (const Int8Tile& tile : tiles) clear_sums(tile);
  const int blocks = tiles.front().columns / kBlockColumns;
  for (int panel = 0; panel < 2; ++panel) {
    PanelWork works[kStreams];
    for (size_t i = 0; i < tiles.size(); ++i) works[i] = {tiles[i], panel, 0, tiles[i].token_count};
    for (int block = 0; block < blocks; ++block) {
      for (size_t i = 0; i < tiles.size(); ++i) works[i].add(block, kBlockPrefetchBytes);
    }
  }
  for (const Int8Tile& tile : tiles) add_spills(tile);
}

// With one token, memory sets the pace, and widening every step is the least work.
template <int kTiles>
OCTAVO_AVX2 void multiply_side_by_side(const Int8Tile* tiles, int panel) {
  const ptrdiff_t panel_bytes = tiles[0].panel_bytes();
  const uint8_t* weights[kTiles];
  const int8_t* codes[kTiles];
  for (int i = 0; i < kTiles; ++i) {
    weights[i] = tiles[i].group + panel * panel_bytes;
    codes[i] = tiles[i].tokens->codes;
  }
  __m256i sums[kTiles][2] = {};
  for (ptrdiff_t at = 0, column = 0; at != panel_bytes;
       at += kPanelStepBytes, column += kQuadColumns) {
#pragma GCC unroll 4
    for (int i = 0; i < kTiles; ++i) {
      _mm_prefetch(weights[i] + at + kStreamPrefetchBytes, _MM_HINT_T0);
      const __m256i quad = broadcast_quad(codes[i] + column);
      accumulate(sums[i][0], load(weights[i] + at), quad);
      accumulate(sums[i][1], load(weights[i] + at + kVectorBytes), quad);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kTiles; ++i) {
    store(sums[i][0], tiles[i].sums + panel * kPanelRows);
    store(sums[i][1], tiles[i].sums + panel * kPanelRows + kVectorRows);
  }
}

void multiply_streams(std::span<const Int8Tile> tiles) {
  if (std::ranges::any_of(tiles, [](const Int8Tile& tile) { return tile.token_count > 1; })) {
    return multiply_blocks_side_by_side(tiles);
  }
  for_each_token_run<kStreams>(0, static_cast<int>(tiles.size()), [&]<int kTiles>(int first) {
    for (int panel = 0; panel < 2; ++panel) multiply_side_by_side<kTiles>(&tiles[first], panel);
  });
  for (const Int8Tile& tile : tiles) correct(tile, *tile.tokens, tile.tokens->code_sum, tile.sums);
}

}  // namespace

const Int8Kernel kInt8Avx2 = {.weight_offset = kWeightOffset,
                              .mark = mark,
                              .prepare = prepare,
                              .multiply = multiply,
                              .multiply_streams = multiply_streams,
                              .stream_tokens = kMaxStreamTokens};

}  // namespace octavo::cpu

#endif
