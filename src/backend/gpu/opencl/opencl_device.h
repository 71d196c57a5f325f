#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "backend/gpu/device.h"

namespace octavo::gpu {

// False if this program was built without OpenCL's headers.
bool has_opencl();

// Of all platforms: discrete GPUs, integrated ones, then others. A card that several of them offer
// is there once, through its vendor's. Empty if there is no driver.
std::vector<DeviceInfo> list_opencl_devices();

// Takes an index into that list, and compiles the kernels. Throws an InputError that says what is
// missing if there is no such device, or if it cannot run them. `preamble` goes before their text,
// and can stand in for instructions that the device lacks.
std::unique_ptr<Device> open_opencl_device(int index, std::string_view preamble = {});

}  // namespace octavo::gpu
