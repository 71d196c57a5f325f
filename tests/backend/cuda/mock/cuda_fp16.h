// Stands in for the toolkit's header, and for all else that nvcc gives a kernel.
#pragma once
#pragma GCC system_header

#include <math.h>

#include <bit>
#include <type_traits>

#include "backend/cuda/mock/emulator.h"
#include "base/number_formats.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
// One group runs at a time, and finds what the last one left.
#define __shared__ static
#define threadIdx octavo::mock::thread_index
#define blockIdx octavo::mock::group_index

struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }

template <class A, class B>
auto min(A a, B b) {
  return a < b ? a + B() : b + A();
}
template <class A, class B>
auto max(A a, B b) {
  return a < b ? b + A() : a + B();
}

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}
inline int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
  return sum;
}

// A half is its bits.
inline uint16_t __ushort_as_half(uint16_t bits) { return bits; }
inline uint16_t __half_as_ushort(uint16_t half) { return half; }
inline float __half2float(uint16_t half) { return octavo::from_float16(half); }
inline uint16_t __float2half_rn(float value) { return octavo::to_float16(value); }

inline void __syncthreads() { octavo::mock::wait_for_group(); }
// One group runs at a time.
inline void __threadfence() {}
inline unsigned atomicInc(unsigned* counter, unsigned last) {
  const unsigned before = *counter;
  *counter = before >= last ? 0 : before + 1;
  return before;
}
inline float __shfl_xor_sync(unsigned /*all_lanes*/, float value, unsigned distance) {
  using namespace octavo::mock;
  return __uint_as_float(run_with_warp(shuffle_xor, {{__float_as_uint(value)}, {distance}}).c[0]);
}
inline unsigned __reduce_max_sync(unsigned /*all_lanes*/, unsigned value) {
  return octavo::mock::run_with_warp(octavo::mock::reduce_max, {{value}}).c[0];
}
