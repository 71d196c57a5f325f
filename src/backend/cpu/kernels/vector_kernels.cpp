// Compiles the *_inl.h files once for each Highway target, which includes this file again.
#include "backend/cpu/kernels/vector_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

// The kernels keep vectors in arrays, which SVE's sizeless types cannot be.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/vector_kernels.cpp"
#include <hwy/foreach_target.h>
// It must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace octavo::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
constexpr int kVectorRegisters = HWY_ARCH_X86 && HWY_TARGET != HWY_AVX3 ? 16 : 32;

// Otherwise GCC loads a vector again for each multiply-add that uses it.
template <class Vector>
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm("" : "+v"(vector.raw));
#endif
}

#include "backend/cpu/kernels/all_inl.h"

}  // namespace octavo::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octavo::cpu {

const VectorKernels& vector_kernels([[maybe_unused]] Isa isa) {
#if HWY_TARGETS & HWY_AVX3
  if (isa == Isa::kAvx512 || isa == Isa::kAmx) return N_AVX3::kKernels;
#endif
#if HWY_TARGETS & HWY_AVX2
  if (isa == Isa::kAvx2) return N_AVX2::kKernels;
#endif
#if HWY_TARGETS & HWY_NEON
  if (isa == Isa::kNeon || isa == Isa::kI8mm) return N_NEON::kKernels;
#endif
  return HWY_STATIC_DISPATCH(kKernels);
}

}  // namespace octavo::cpu
#endif
