// What the host and CUDA's own kernels agree on, beyond backend/gpu/kernels/layout.h.
#pragma once

#include "backend/gpu/kernels/layout.h"

namespace octavo::gpu {

// A twin takes its portable kernel's parameters and grid, with four warps in a group.
inline constexpr int kTwinGroup = kMediumGroup;

// The widest row that a group can hold in its registers.
inline constexpr int kWidestHeldRow = 8192;

struct SumArgs {
  int values;
  int terms;
};

}  // namespace octavo::gpu
