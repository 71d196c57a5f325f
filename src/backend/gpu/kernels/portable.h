// The words in which one source is both OpenCL C 1.2 and CUDA.
//
// If LANES is defined, so many neighbouring threads exchange values without local memory. No result
// depends on it. BARRIER orders only local memory. Nothing may be contracted: nvcc needs
// --fmad=false.
#ifndef OCTAVO_BACKEND_GPU_KERNELS_PORTABLE_H
#define OCTAVO_BACKEND_GPU_KERNELS_PORTABLE_H

#define UNROLL _Pragma("unroll")
#define UNROLL_BY_2 _Pragma("unroll 2")
#define UNROLL_BY_4 _Pragma("unroll 4")

#ifdef __CUDACC__

#include <cuda_fp16.h>

#include <cmath>

#define KERNEL(group_size) extern "C" __global__ __launch_bounds__(group_size) void
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
// LOCAL_ARRAY declares local memory, in a kernel only. LOCAL marks a pointer to it.
#define LOCAL_ARRAY __shared__
#define LOCAL
#define RESTRICT __restrict__
#define THREAD ((int)threadIdx.x)
#define GROUP_X ((int)blockIdx.x)
#define GROUP_Y ((int)blockIdx.y)
#define GROUP_Z ((int)blockIdx.z)
#define BARRIER() __syncthreads()
#define GLOBAL_BARRIER() __syncthreads()
#define DEVICE_FENCE() __threadfence()
#define REJOIN()
#define LANES 32

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

FUNCTION float float_of(u32 bits) { return __uint_as_float(bits); }
FUNCTION u32 bits_of(float value) { return __float_as_uint(value); }
FUNCTION u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }
FUNCTION float4 four_floats(float x, float y, float z, float w) { return make_float4(x, y, z, w); }
FUNCTION uint4 four_words(u32 x, u32 y, u32 z, u32 w) { return make_uint4(x, y, z, w); }

FUNCTION float4 add4(float4 a, float4 b) {
  return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

FUNCTION float4 fma4(float a, float4 b, float4 c) {
  return make_float4(fmaf(a, b.x, c.x), fmaf(a, b.y, c.y), fmaf(a, b.z, c.z), fmaf(a, b.w, c.w));
}

FUNCTION float4 widen_halves(u32 low, u32 high) {
  return make_float4(
      __half2float(__ushort_as_half((u16)low)), __half2float(__ushort_as_half((u16)(low >> 16))),
      __half2float(__ushort_as_half((u16)high)), __half2float(__ushort_as_half((u16)(high >> 16))));
}

FUNCTION void store_half(float value, u16* out) { *out = __half_as_ushort(__float2half_rn(value)); }

FUNCTION int dot_word(u32 a, u32 b, int sum) { return __dp4a((int)a, (int)b, sum); }

// The value of the thread whose number is this one's xor `distance`.
FUNCTION u32 across(u32 value, int distance) {
  return bits_of(__shfl_xor_sync(~0u, float_of(value), distance));
}

FUNCTION bool arrives_last(u32* counter, u32 expected) {
  return atomicInc(counter, expected - 1) == expected - 1;
}

#else

#pragma OPENCL FP_CONTRACT OFF
// A loop that stays rolled is no news for a user's terminal.
#pragma clang diagnostic ignored "-Wpass-failed"

// The host defines INTEL_LANES and GROUPS_MEET if the device has those. For a second try it defines
// only PLAIN, since a driver may name an instruction that it lacks.
#ifdef INTEL_LANES
#define LANES INTEL_LANES
#define SUB_GROUP_SIZE __attribute__((intel_reqd_sub_group_size(INTEL_LANES)))
#else
#define SUB_GROUP_SIZE
#endif

#define KERNEL(group_size) \
  __kernel __attribute__((reqd_work_group_size(group_size, 1, 1))) SUB_GROUP_SIZE void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL_ARRAY __local
#define LOCAL __local
#define RESTRICT restrict
#define THREAD ((int)get_local_id(0))
#define GROUP_X ((int)get_group_id(0))
#define GROUP_Y ((int)get_group_id(1))
#define GROUP_Z ((int)get_group_id(2))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define GLOBAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
// Ends a kernel that a whole group may leave before a barrier, and a branch or loop with one in it.
// Without it, PoCL sends every thread down the first one's side of the last branches.
#define REJOIN() BARRIER()

typedef uchar u8;
typedef ushort u16;
typedef uint u32;
typedef ulong u64;

FUNCTION float float_of(u32 bits) { return as_float(bits); }
FUNCTION u32 bits_of(float value) { return as_uint(value); }
FUNCTION u64 high_product(u64 a, u64 b) { return mul_hi(a, b); }
FUNCTION float4 four_floats(float x, float y, float z, float w) { return (float4)(x, y, z, w); }
FUNCTION uint4 four_words(u32 x, u32 y, u32 z, u32 w) { return (uint4)(x, y, z, w); }
FUNCTION float4 add4(float4 a, float4 b) { return a + b; }
FUNCTION float4 fma4(float a, float4 b, float4 c) { return fma((float4)(a), b, c); }

FUNCTION float4 widen_halves(u32 low, u32 high) {
  const uint2 words = (uint2)(low, high);
  return vload_half4(0, (const half*)&words);
}

FUNCTION void store_half(float value, GLOBAL u16* out) {
  vstore_half_rte(value, 0, (GLOBAL half*)out);
}

#ifdef GROUPS_MEET
#define DEVICE_FENCE() \
  atomic_work_item_fence(CLK_GLOBAL_MEM_FENCE, memory_order_acq_rel, memory_scope_device)

FUNCTION bool arrives_last(GLOBAL u32* counter, u32 expected) {
  volatile GLOBAL atomic_uint* shared = (volatile GLOBAL atomic_uint*)counter;
  const u32 before =
      atomic_fetch_add_explicit(shared, 1u, memory_order_acq_rel, memory_scope_device);
  if (before + 1 == expected)
    atomic_store_explicit(shared, 0u, memory_order_relaxed, memory_scope_device);
  return before + 1 == expected;
}
#else
// The host then asks for no meeting.
#define DEVICE_FENCE()
#define arrives_last(counter, expected) false
#endif

#if defined(INTEL_LANES)
FUNCTION u32 across(u32 value, int distance) {
  return intel_sub_group_shuffle_xor(value, distance);
}
#elif defined(__AMDGCN__) && !defined(PLAIN)
// A wave is one or two of these.
#define LANES 32
FUNCTION u32 across(u32 value, int distance) {
  const int lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0u));
  return __builtin_amdgcn_ds_bpermute(4 * (lane ^ distance), value);
}
#if __has_builtin(__builtin_amdgcn_wmma_i32_16x16x16_iu8_w32) && defined(__GFX11__)
#define MATRIX_LANES 32
#elif __has_builtin(__builtin_amdgcn_mfma_i32_16x16x32_i8) && \
    (defined(__gfx942__) || defined(__gfx950__))
#define MATRIX_LANES 64
#endif
#endif

#if defined(__AMDGCN__)
#if __has_builtin(__builtin_amdgcn_sdot4)
#define DOT_WORD(a, b, sum) __builtin_amdgcn_sdot4(a, b, sum, false)
#elif __has_builtin(__builtin_amdgcn_sudot4)
#define DOT_WORD(a, b, sum) __builtin_amdgcn_sudot4(true, a, true, b, sum, false)
#endif
#elif defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
#define DOT_WORD(a, b, sum) ((sum) + dot_4x8packed_ss_int(a, b))
#endif

FUNCTION int dot_word(u32 a, u32 b, int sum) {
#if defined(DOT_WORD) && !defined(PLAIN)
  return DOT_WORD(a, b, sum);
#else
  const int4 products = convert_int4(as_char4(a)) * convert_int4(as_char4(b));
  return sum + products.x + products.y + products.z + products.w;
#endif
}

#endif

// An exact sum of products of int8 units. A processor keeps it in a vector until it is wanted.
#if defined(__x86_64__) && !defined(__CUDACC__)

typedef int8 DotSum;
FUNCTION DotSum start_dot(int sum) { return (int8)(sum, 0, 0, 0, 0, 0, 0, 0); }

FUNCTION DotSum dot_unit(uint4 a, uint4 b, DotSum sum) {
  const int16 products =
      __builtin_convertvector(as_char16(a), int16) * __builtin_convertvector(as_char16(b), int16);
  return sum + (products.even + products.odd);
}

FUNCTION int finish_dot(DotSum sum) {
  const int4 four = sum.lo + sum.hi;
  const int2 two = four.lo + four.hi;
  return two.x + two.y;
}

#else

typedef int DotSum;
FUNCTION DotSum start_dot(int sum) { return sum; }

FUNCTION DotSum dot_unit(uint4 a, uint4 b, DotSum sum) {
  return dot_word(a.w, b.w, dot_word(a.z, b.z, dot_word(a.y, b.y, dot_word(a.x, b.x, sum))));
}

FUNCTION int finish_dot(DotSum sum) { return sum; }

#endif

#endif
