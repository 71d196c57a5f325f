#include "device/gpu.h"

#include <algorithm>
#include <utility>

#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/opencl/opencl_device.h"
#include "base/log.h"

namespace octavo {

const Finding* Checkup::first_fault() const {
  const auto found = std::ranges::find_if_not(findings, &std::string::empty, &Finding::fault);
  return found == findings.end() ? nullptr : &*found;
}

Gpu::Gpu(GpuReport report, gpu::DeviceInfo info, bool enforce_eager)
    : report_(std::move(report)), info_(std::move(info)), enforce_eager_(enforce_eager) {}

uint64_t Gpu::free_bytes() const {
  return report_.kind == Device::kCuda ? gpu::free_cuda_bytes(report_.index) : info_.free_bytes;
}

const std::shared_ptr<gpu::Device>& Gpu::open() {
  const Finding* wrong = check().first_fault();
  if (wrong == nullptr) return device_;
  throw_input_error(
      "{} ({}) computes wrong results ({}: {}). Update its driver, or use --device cpu. Please "
      "report what `octavo self-test` prints.",
      report_.id(), report_.name, wrong->probe, wrong->fault);
}

const Checkup& Gpu::check() {
  if (device_) return checkup_;
  std::shared_ptr<gpu::Device> device;
  if (report_.kind == Device::kCuda) {
    device = gpu::open_cuda_device(report_.index);
  } else {
    device = gpu::open_opencl_device(report_.index);
  }
  checkup_ = {.findings = compare_with_reference(
                  [&](const Numerics& numerics) { return make_gpu_backend(device, numerics, 1); })};
  if (checkup_.first_fault() == nullptr) {
    checkup_.verdicts = enable_fast_paths(report_.kind, device, enforce_eager_);
  }
  device_ = device;
  return checkup_;
}

void warn_of_unused_gpu(std::string_view reason) {
  log_warning("The CPU is used instead of the GPU. {}", reason);
}

}  // namespace octavo
