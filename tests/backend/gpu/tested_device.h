#pragma once

#include <memory>

#include "backend/gpu/device.h"

namespace octavo {

// The first OpenCL device: a GPU if there is one, or else PoCL. Compiling the kernels takes time,
// so all tests of a process share it.
std::shared_ptr<gpu::Device> tested_device();

}  // namespace octavo
