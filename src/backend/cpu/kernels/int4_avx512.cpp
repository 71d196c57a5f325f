// Int4 kernel for AVX-512 VNNI.
#if defined(__x86_64__) || defined(OCTAVO_EMULATE_AVX512)

#if defined(OCTAVO_EMULATE_AVX512)
#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/shuffle.h>
#define OCTAVO_INT4_TARGET
#else
#include <immintrin.h>
#define OCTAVO_INT4_TARGET __attribute__((target("avx512f,avx512bw,avx512vnni,fma")))
#endif

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/kernels/int4_kernel.h"

namespace octavo::cpu {
namespace {

// The compiler's own vectors, for all that needs no particular instruction.
using Words = uint32_t __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));
using Floats = float __attribute__((vector_size(64)));
using Notes = uint8_t __attribute__((vector_size(16)));

template <class Vector>
OCTAVO_INT4_TARGET inline Vector load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

OCTAVO_INT4_TARGET inline Floats multiply_add(Floats a, Floats b, Floats sums) {
#if defined(OCTAVO_EMULATE_AVX512)
  for (int i = 0; i < 16; ++i) sums[i] = std::fma(a[i], b[i], sums[i]);
  return sums;
#else
  return _mm512_fmadd_ps(a, b, sums);
#endif
}

constexpr auto kTables = [] {
  std::array<uint8_t, 64> tables{};
  for (size_t i = 0; i < tables.size(); ++i) tables[i] = kRotatedLevels[i % 16];
  return tables;
}();

struct Unpacked {
  static constexpr int kRows = 16;

  template <bool kRotated>
  OCTAVO_INT4_TARGET void read(const uint8_t* codes, const uint8_t* notes,
                               const float* own_scales) {
    auto offsets = __builtin_convertvector(load<Notes>(notes), Words);
    if (kRotated) {
      scales = __builtin_convertvector(Ints(offsets >> kOffsetBits) + 1, Floats);
      offsets &= (1 << kOffsetBits) - 1;
    } else {
      scales = load<Floats>(own_scales);
    }
    offsets *= 0x01010101U;
    const auto tables = load<__m512i>(kTables.data());
#pragma GCC unroll 8
    for (int quad = 0; quad < 8; ++quad) {
      Words own = load<Words>(codes + quad / 2 * kInt4StepBytes) >> (quad % 2 * 4) & 0x0F0F0F0FU;
      if (kRotated) own = Words(_mm512_shuffle_epi8(tables, __m512i(own)));
      weights[quad] = __m512i(own + offsets);
    }
  }

  OCTAVO_INT4_TARGET void add_product(const Int4Input& input, float* sums) const {
    __m512i exact = _mm512_set1_epi32(input.start);
#pragma GCC unroll 8
    for (int quad = 0; quad < 8; ++quad) {
      const __m512i codes = _mm512_set1_epi32(load<int32_t>(input.codes + quad * kQuadColumns));
      exact = _mm512_dpbusd_epi32(exact, weights[quad], codes);
    }
    const Floats added = multiply_add(__builtin_convertvector(Ints(exact), Floats),
                                      scales * input.scale, load<Floats>(sums));
    std::memcpy(sums, &added, sizeof added);
  }

  __m512i weights[8];
  Floats scales;
};

#include "backend/cpu/kernels/int4_walk_inl.h"

}  // namespace

void multiply_int4_avx512(const Int4Format& format, std::span<const Int4Tile> tiles) {
  walk_any(format, tiles);
}

}  // namespace octavo::cpu

#endif
