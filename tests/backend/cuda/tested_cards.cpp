#include "backend/conformance.h"
#include "backend/gpu/cuda/cuda_device.h"
#include "backend/gpu/gpu_backend.h"

namespace octavo {
namespace {

using enum gpu::FastPath;

std::string missing_card() {
  try {
    gpu::list_cuda_devices();
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
}

// No start-up comparison stands between the twins and the suite.
TestedBackend on_first_card(std::string name, bool fast) {
  const auto make = [fast](const Numerics& numerics, int threads) {
    const std::shared_ptr<gpu::CudaDevice> device = gpu::open_cuda_device(0);
    for (const auto path : {kInt8Products, kFloatProducts, kAttention, kReplay}) {
      device->enable(path, fast);
    }
    return make_gpu_backend(device, numerics, threads);
  };
  return {.name = std::move(name), .make = make, .missing = missing_card};
}

}  // namespace

std::vector<TestedBackend> tested_backends() {
  return {on_first_card("portable", false), on_first_card("twins", true)};
}

}  // namespace octavo
