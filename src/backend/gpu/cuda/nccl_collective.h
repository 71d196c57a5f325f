#pragma once

#include <memory>

#include "backend/gpu/cuda/cuda_device.h"
#include "backend/gpu/cuda/cuda_queue.h"

namespace octavo::gpu::cuda {

// As CudaDevice::join_ranks.
std::unique_ptr<Collective> join_with_nccl(const CudaQueue& queue, NcclPlace place);

}  // namespace octavo::gpu::cuda
