#pragma once

#include <cstdint>
#include <memory>

#include "backend/gpu/device.h"
#include "ops/backend.h"
#include "ops/numerics.h"

namespace octavo {

// Operations are recorded as launches, which go to the device when a result is wanted or the next
// batch arrives. Every expert stays on the device, whatever Numerics::resident_experts says.
class GpuBackend : public Backend {
 public:
  // For a collective that works on the device's own queue. Submits what was recorded, sets the row
  // count, and returns the buffer, which is FP32 [row][width] with no gaps.
  virtual const gpu::Buffer& hand_over(Activations& activations, int rows) = 0;
};

// `threads` pack the weights.
std::unique_ptr<GpuBackend> make_gpu_backend(std::shared_ptr<gpu::Device> device,
                                             const Numerics& numerics, int threads);

}  // namespace octavo
