#pragma once

#include <memory>
#include <vector>

#include "backend/gpu/device.h"

namespace octavo::gpu {

// Of all platforms, real GPUs first. Empty if there is no driver or the build has no OpenCL.
std::vector<DeviceInfo> list_opencl_devices();

// Takes an index into that list, and compiles the kernels. Throws an InputError that says what is
// missing if there is no such device, or if it cannot run them.
std::unique_ptr<Device> open_opencl_device(int index);

}  // namespace octavo::gpu
