// The kernels that only CUDA has. They follow the portable ones and instructions.cuh, for which the
// tests put an emulation.
#include "backend/gpu/cuda/kernels/shapes.h"

#include "backend/gpu/cuda/kernels/tiles.cuh"
#include "backend/gpu/cuda/kernels/quantize.cuh"
#include "backend/gpu/cuda/kernels/multiply.cuh"
#include "backend/gpu/cuda/kernels/attend.cuh"

// `terms` is [term][value].
KERNEL(kLargeGroup) add_terms(const float* RESTRICT terms, float* RESTRICT sums, SumArgs args) {
  const int index = GROUP_X * kLargeGroup + THREAD;
  if (index >= args.values) return;
  float sum = terms[index];
  for (int term = 1; term < args.terms; ++term) sum += terms[(size_t)term * args.values + index];
  sums[index] = sum;
}
