// kernels/all.cu as C++, with emulations in place of instructions.cuh. nvcc is the one to warn
// about these sources.
#pragma once
#pragma GCC system_header

#include "backend/cuda/mock/cuda_fp16.h"

#define __CUDACC__
#include "backend/gpu/kernels/all.cl"
#undef __CUDACC__

template <class Sum>
void emulate_mma(octavo::mock::WarpInstruction instruction, std::array<u32, 4> a,
                 std::array<u32, 2> b, Sum (&c)[4]) {
  const auto sums = run_with_warp(instruction, {a, b, std::bit_cast<std::array<u32, 4>>(c)}).c;
  for (int i = 0; i < 4; ++i) c[i] = std::bit_cast<Sum>(sums[i]);
}

inline void mma_int8(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, int (&c)[4]) {
  emulate_mma(octavo::mock::multiply_int8, {a0, a1, a2, a3}, {b0, b1}, c);
}

inline void mma_tf32(u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1, float (&c)[4]) {
  emulate_mma(octavo::mock::multiply_tf32, {a0, a1, a2, a3}, {b0, b1}, c);
}

#include "backend/gpu/cuda/kernels/own_kernels.cuh"
