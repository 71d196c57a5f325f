// Int4 kernel for AVX2. Half a block adds up in 16 bits: a lane may wrap on the way, but ends at a
// sum of eight products, which fits.
#if defined(__x86_64__)

#include <immintrin.h>

#include <algorithm>
#include <cstring>

#include "backend/cpu/kernels/int4_kernel.h"

#define OCTAVO_INT4_TARGET __attribute__((target("avx2,fma")))

namespace octavo::cpu {
namespace {

OCTAVO_INT4_TARGET inline __m256i broadcast_word(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return _mm256_set1_epi32(word);
}

struct Unpacked {
  static constexpr int kRows = 8;

  template <bool kRotated>
  OCTAVO_INT4_TARGET void read(const uint8_t* codes, const uint8_t* notes,
                               const float* own_scales) {
    // Each row's byte, four times.
    const __m256i spread = _mm256_setr_epi32(0, 0x01010101, 0x02020202, 0x03030303, 0x04040404,
                                             0x05050505, 0x06060606, 0x07070707);
    int64_t bytes = 0;
    std::memcpy(&bytes, notes, sizeof bytes);
    __m256i offsets = _mm256_shuffle_epi8(_mm256_set1_epi64x(bytes), spread);
    if (kRotated) {
      scales = _mm256_add_ps(_mm256_cvtepi32_ps(_mm256_srli_epi32(offsets, 24 + kOffsetBits)),
                             _mm256_set1_ps(1));
      offsets = _mm256_and_si256(offsets, _mm256_set1_epi8((1 << kOffsetBits) - 1));
    } else {
      scales = _mm256_loadu_ps(own_scales);
    }
    const __m256i table = _mm256_broadcastsi128_si256(
        _mm_loadu_si128(reinterpret_cast<const __m128i*>(kRotatedLevels.data())));
#pragma GCC unroll 8
    for (int quad = 0; quad < 8; ++quad) {
      __m256i own =
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes + quad / 2 * kInt4StepBytes));
      if (quad % 2 == 1) own = _mm256_srli_epi16(own, 4);
      own = _mm256_and_si256(own, _mm256_set1_epi8(15));
      weights[quad] = _mm256_add_epi8(kRotated ? _mm256_shuffle_epi8(table, own) : own, offsets);
    }
  }

  OCTAVO_INT4_TARGET __m256i half_sums(const Int4Input& input, int half) const {
    __m256i lanes = broadcast_word(input.lane_starts[half]);
#pragma GCC unroll 4
    for (int quad = 4 * half; quad < 4 * half + 4; ++quad) {
      const __m256i codes = broadcast_word(input.codes + quad * kQuadColumns);
      lanes = _mm256_add_epi16(lanes, _mm256_maddubs_epi16(weights[quad], codes));
    }
    return _mm256_madd_epi16(lanes, _mm256_set1_epi16(1));
  }

  OCTAVO_INT4_TARGET void add_product(const Int4Input& input, float* sums) const {
    const __m256i exact = _mm256_add_epi32(half_sums(input, 0), half_sums(input, 1));
    const __m256 factors = _mm256_mul_ps(scales, _mm256_set1_ps(input.scale));
    _mm256_storeu_ps(sums,
                     _mm256_fmadd_ps(_mm256_cvtepi32_ps(exact), factors, _mm256_loadu_ps(sums)));
  }

  __m256i weights[8];
  __m256 scales;
};

#include "backend/cpu/kernels/int4_walk_inl.h"

}  // namespace

void multiply_int4_avx2(const Int4Format& format, std::span<const Int4Tile> tiles) {
  walk_any(format, tiles);
}

}  // namespace octavo::cpu

#endif
