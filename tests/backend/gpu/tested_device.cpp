#include "backend/gpu/tested_device.h"

#include "backend/conformance.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/opencl/opencl_device.h"

namespace octavo {
namespace {

// Lets the device go while its driver still works.
struct SharedDevice : testing::Environment {
  void TearDown() override { device.reset(); }

  std::shared_ptr<gpu::Device> device;
};

auto* const shared =
    static_cast<SharedDevice*>(testing::AddGlobalTestEnvironment(new SharedDevice));

}  // namespace

std::shared_ptr<gpu::Device> tested_device() {
  if (!shared->device) shared->device = gpu::open_opencl_device(0);
  return shared->device;
}

std::vector<TestedBackend> tested_backends() {
  const auto make = [](const Numerics& numerics, int threads) {
    return make_gpu_backend(tested_device(), numerics, threads);
  };
  const auto missing = [] {
    return gpu::list_opencl_devices().empty() ? "No OpenCL device: install pocl-opencl-icd" : "";
  };
  return {{.name = "opencl", .make = make, .missing = missing}};
}

}  // namespace octavo

// PoCL never frees its compiler.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() {
  return "leak:libpocl\nleak:libLLVM\nleak:libclang-cpp\n";
}
