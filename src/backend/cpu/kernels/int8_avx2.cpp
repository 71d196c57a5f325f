// Int8 kernel for AVX2, exact for every input.
//
// vpmaddubsw multiplies unsigned by signed bytes and adds neighbours, saturating at 16 bits.
// Weights are stored plus 128, so a pair is safe while its two codes add up to at most 128 in
// magnitude: 255 * 128 < 2^15. Rotated activations pass that in a few pairs of a hundred. `prepare`
// halves those quads and lists the other halves as spills, which get a short pass of their own.
//
// So the main loop has two multiplies for 32 products and nothing else on those ports. The usual
// remedies, moving signs with vpsignb or widening to 16 bits, each cost a fourth instruction.
#if defined(__x86_64__)

#include <immintrin.h>

#include <cstring>

#include "backend/cpu/kernels/int8_kernel.h"

#define OCTAVO_AVX2 __attribute__((target("avx2")))

namespace octavo::cpu {
namespace {

constexpr int kWeightOffset = 128;
constexpr int kVectorBytes = 32;
constexpr int kVectorRows = 8;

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

OCTAVO_AVX2 inline void accumulate(__m256i& sum, __m256i weights, __m256i quad) {
  const __m256i pairs = _mm256_maddubs_epi16(weights, quad);
  const __m256i quads = _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
  // Given the intrinsic, GCC regroups the sums or copies each one to another register and back.
  asm("vpaddd %1, %0, %0" : "+x"(sum) : "x"(quads));
}

OCTAVO_AVX2 void prepare(Int8Token& token, int columns) {
  token.spill_count = 0;
  for (int column = 0; column < columns; column += kVectorBytes) {
    const __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), load(token.codes + column));
    const __m256i unsafe = _mm256_cmpgt_epi16(_mm256_abs_epi16(pairs), _mm256_set1_epi16(128));
    const __m256i safe_quads = _mm256_cmpeq_epi32(unsafe, _mm256_setzero_si256());
    unsigned quads = ~_mm256_movemask_ps(_mm256_castsi256_ps(safe_quads)) & 0xFFU;
    for (; quads != 0; quads &= quads - 1) {
      Spill& spill = token.spills[token.spill_count++];
      spill.quad = column / kQuadColumns + __builtin_ctz(quads);
      int8_t* codes = token.codes + spill.quad * kQuadColumns;
      for (int i = 0; i < kQuadColumns; ++i) {
        spill.codes[i] = static_cast<int8_t>(codes[i] / 2);
        codes[i] = static_cast<int8_t>(codes[i] - spill.codes[i]);
      }
    }
  }
}

// kPanels panels times kTokens tokens. With kPrefetch it also asks for the same part of the next
// group.
template <int kPanels, int kTokens, bool kPrefetch>
OCTAVO_AVX2 void multiply_panels(const Int8Tile& tile, int first_panel, int first_token) {
  constexpr int kVectors = 2 * kPanels;
  const ptrdiff_t panel_bytes = tile.panel_bytes();
  const ptrdiff_t code_stride = tile.code_stride;
  const ptrdiff_t to_upcoming = tile.upcoming - tile.group;
  const uint8_t* step = tile.group + first_panel * panel_bytes;
  const int8_t* codes = tile.tokens[first_token].codes;

  __m256i sums[kTokens][kVectors] = {};
#pragma GCC unroll 2
  for (const uint8_t* end = step + panel_bytes; step != end;
       step += kPanelStepBytes, codes += kQuadColumns) {
    for (int panel = 0; panel < kPanels; ++panel) {
      const uint8_t* line = step + panel * panel_bytes;
      if (kPrefetch) _mm_prefetch(line + to_upcoming, _MM_HINT_T1);
      const __m256i low = load(line);
      const __m256i high = load(line + kVectorBytes);
      for (int token = 0; token < kTokens; ++token) {
        const __m256i quad = broadcast_quad(codes + token * code_stride);
        accumulate(sums[token][2 * panel], low, quad);
        accumulate(sums[token][2 * panel + 1], high, quad);
      }
    }
  }

  int32_t* out = tile.sums + first_token * kGroupRows + first_panel * kPanelRows;
#pragma GCC unroll 8
  for (int token = 0; token < kTokens; ++token) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      store(sums[token][v], out + token * kGroupRows + v * kVectorRows);
    }
  }
}

// Adds the spills and takes off what the weights' offset added.
OCTAVO_AVX2 void correct(const Int8Tile& tile, const Int8Token& token, int32_t* out) {
  constexpr int kVectors = kGroupRows / kVectorRows;
  const __m256i offset = _mm256_set1_epi32(kWeightOffset * token.code_sum);
  __m256i sums[kVectors];
  for (int v = 0; v < kVectors; ++v)
    sums[v] = _mm256_sub_epi32(load(out + v * kVectorRows), offset);
  for (int i = 0; i < token.spill_count; ++i) {
    const uint8_t* step = tile.group + token.spills[i].quad * kPanelStepBytes;
    const __m256i quad = broadcast_quad(token.spills[i].codes);
    for (int v = 0; v < kVectors; ++v) {
      accumulate(sums[v], load(step + v / 2 * tile.panel_bytes() + v % 2 * kVectorBytes), quad);
    }
  }
  for (int v = 0; v < kVectors; ++v) store(sums[v], out + v * kVectorRows);
}

OCTAVO_AVX2 void multiply(const Int8Tile& tile) {
  if (tile.token_count == 1) {
    multiply_panels<2, 1, true>(tile, 0, 0);
  } else {
    for (int panel = 0; panel < 2; ++panel) {
      for_each_token_run<4>(0, tile.token_count, [&]<int kTokens>(int first) {
        if (first == 0) return multiply_panels<1, kTokens, true>(tile, panel, first);
        multiply_panels<1, kTokens, false>(tile, panel, first);
      });
    }
  }
  for (int token = 0; token < tile.token_count; ++token) {
    correct(tile, tile.tokens[token], tile.sums + token * kGroupRows);
  }
}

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
  for_each_token_run<kStreams>(0, static_cast<int>(tiles.size()), [&]<int kTiles>(int first) {
    for (int panel = 0; panel < 2; ++panel) multiply_side_by_side<kTiles>(&tiles[first], panel);
  });
  for (const Int8Tile& tile : tiles) correct(tile, *tile.tokens, tile.sums);
}

}  // namespace

const Int8Kernel kInt8Avx2 = {.weight_offset = kWeightOffset,
                              .prepare = prepare,
                              .multiply = multiply,
                              .multiply_streams = multiply_streams};

}  // namespace octavo::cpu

#endif
