#pragma once

#include <memory>
#include <vector>

#include "backend/gpu/cuda/cuda_device.h"
#include "engine/devices.h"
#include "engine/fast_paths.h"

namespace octavo {

class RankGroup;

// A device of CUDA or OpenCL that has been chosen.
class Gpu {
 public:
  Gpu(GpuReport report, gpu::DeviceInfo info, bool enforce_eager);

  const GpuReport& report() const { return report_; }
  const gpu::DeviceInfo& info() const { return info_; }
  // OpenCL mostly does not tell, and then this is all of its memory.
  uint64_t free_bytes() const;

  // Throws an InputError.
  const std::shared_ptr<gpu::Device>& open();
  // Lets go of the device and its memory, until it is opened again.
  void close() { device_.reset(); }
  // Of the start-up comparison, once it is open. OpenCL has none.
  const std::vector<Verdict>& verdicts() const { return verdicts_; }

  // Every rank calls it, with its device open. They keep the fast paths that all of them have, and
  // set up NCCL if they can.
  void connect(RankGroup& group);
  // Null if sums go through MPI.
  const std::shared_ptr<gpu::Collective>& collective() const { return collective_; }

 private:
  GpuReport report_;
  gpu::DeviceInfo info_;
  bool enforce_eager_;
  std::shared_ptr<gpu::Device> device_;
  std::vector<Verdict> verdicts_;
  std::shared_ptr<gpu::Collective> collective_;
};

// For --device auto.
void warn_of_unused_gpu(std::string_view reason);

}  // namespace octavo
