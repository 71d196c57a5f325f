// Assembly, since a compiler would drop work whose result is unused. It also needs no compiler flag
// for its instruction set. The sums are independent, and enough to hide each instruction's latency.
// Registers start at zero, because a stray denormal would slow the float loops.
#include "bench/peak_loops.h"

#if defined(__x86_64__)
#include <utility>

#include "base/amx_tiles.h"
#endif

namespace octavo::bench {
namespace {

#if defined(__x86_64__)

// `step` names its sum as `\r`.
#define OCTAVO_PEAK_LOOP(rounds, step)                                                         \
  asm volatile("vzeroall\n .p2align 6\n1:\n .irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" step           \
               "\n .endr\n dec %0\n jnz 1b\n vzeroupper"                                       \
               : "+r"(rounds)                                                                  \
               :                                                                               \
               : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                 "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")
constexpr int kSums = 12;

void int8_avx2(int64_t rounds) {
  OCTAVO_PEAK_LOOP(rounds,
                   "vpmaddubsw %%ymm14,%%ymm15,%%ymm12\n vpmaddwd %%ymm13,%%ymm12,%%ymm12\n"
                   "vpaddd %%ymm12,%%ymm\\r,%%ymm\\r");
}
void fp32_avx2(int64_t rounds) { OCTAVO_PEAK_LOOP(rounds, "vfmadd231ps %%ymm14,%%ymm15,%%ymm\\r"); }
void int8_avx512(int64_t rounds) { OCTAVO_PEAK_LOOP(rounds, "vpdpbusd %%zmm14,%%zmm15,%%zmm\\r"); }
void fp32_avx512(int64_t rounds) {
  OCTAVO_PEAK_LOOP(rounds, "vfmadd231ps %%zmm14,%%zmm15,%%zmm\\r");
}

// A round is one product of 16 by 64 by 16.
void int8_amx(int64_t rounds) {
  amx::shape_tiles();
  [&]<int... kTile>(std::integer_sequence<int, kTile...>) {
    (amx::clear<kTile>(), ...);
  }(std::make_integer_sequence<int, 8>());
  for (; rounds > 0; rounds -= 4) {
    amx::multiply_add<0, 4, 6>();
    amx::multiply_add<1, 4, 7>();
    amx::multiply_add<2, 5, 6>();
    amx::multiply_add<3, 5, 7>();
  }
}

#elif defined(__aarch64__)

#define OCTAVO_EACH_SUM(step) \
  ".irp r,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" step "\n .endr\n"
#define OCTAVO_PEAK_LOOP(rounds, step)                                                             \
  asm volatile("movi v0.4s,0\n" OCTAVO_EACH_SUM("movi v\\r\\().4s,0") "1:\n" OCTAVO_EACH_SUM(      \
                   step) "subs %0,%0,1\n b.ne 1b"                                                  \
               : "+r"(rounds)                                                                      \
               :                                                                                   \
               : "cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", \
                 "v26", "v27", "v28", "v29", "v30", "v31")
constexpr int kSums = 16;

// `sdot vR.4s, v0.16b, v0.16b`, which an assembler for plain Armv8 does not know by name.
void int8_neon(int64_t rounds) { OCTAVO_PEAK_LOOP(rounds, ".inst 0x4e809400 + \\r"); }
// `smmla vR.4s, v0.16b, v0.16b`
void int8_i8mm(int64_t rounds) { OCTAVO_PEAK_LOOP(rounds, ".inst 0x4e80a400 + \\r"); }
void fp32_neon(int64_t rounds) { OCTAVO_PEAK_LOOP(rounds, "fmla v\\r\\().4s,v0.4s,v0.4s"); }

#endif

}  // namespace

std::optional<PeakLoops> peak_loops([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::kAvx2) return PeakLoops{{int8_avx2, kSums * 64}, {fp32_avx2, kSums * 16}};
  if (isa == Isa::kAvx512) return PeakLoops{{int8_avx512, kSums * 128}, {fp32_avx512, kSums * 32}};
  if (isa == Isa::kAmx) return PeakLoops{{int8_amx, 2 * 16 * 64 * 16}, {fp32_avx512, kSums * 32}};
#elif defined(__aarch64__)
  if (isa == Isa::kNeon) return PeakLoops{{int8_neon, kSums * 32}, {fp32_neon, kSums * 8}};
  if (isa == Isa::kI8mm) return PeakLoops{{int8_i8mm, kSums * 64}, {fp32_neon, kSums * 8}};
#endif
  return std::nullopt;
}

}  // namespace octavo::bench
