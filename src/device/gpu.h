#pragma once

#include <memory>
#include <vector>

#include "backend/gpu/cuda/cuda_device.h"
#include "device/devices.h"
#include "device/fast_paths.h"
#include "device/probes.h"

namespace octavo {

struct Checkup {
  // The portable kernels against the reference.
  std::vector<Finding> findings;
  // The fast paths against those kernels, if they are right.
  std::vector<Verdict> verdicts;

  // Null if there is none.
  const Finding* first_fault() const;
};

// A device of CUDA or OpenCL that has been chosen.
class Gpu {
 public:
  Gpu(GpuReport report, gpu::DeviceInfo info, bool enforce_eager);

  const GpuReport& report() const { return report_; }
  const gpu::DeviceInfo& info() const { return info_; }
  // If its driver does not tell, this is all of its memory.
  uint64_t free_bytes() const;

  // The only way to the device. Throws an InputError unless all of its kernels have agreed with
  // the reference on it.
  const std::shared_ptr<gpu::Device>& open();
  // As `open`, but a kernel that is wrong is no error here.
  const Checkup& check();
  // Lets go of the device and its memory, until it is opened again.
  void close() { device_.reset(); }

 private:
  GpuReport report_;
  gpu::DeviceInfo info_;
  bool enforce_eager_;
  std::shared_ptr<gpu::Device> device_;
  Checkup checkup_;
};

// For --device auto.
void warn_of_unused_gpu(std::string_view reason);

}  // namespace octavo
