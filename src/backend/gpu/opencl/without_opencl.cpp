#include "backend/gpu/opencl/opencl_device.h"
#include "base/error.h"

namespace octavo::gpu {

bool has_opencl() { return false; }

std::vector<DeviceInfo> list_opencl_devices() { return {}; }

std::unique_ptr<Device> open_opencl_device(int /*index*/, std::string_view /*preamble*/) {
  throw_input_error(
      "This program was built without OpenCL. Install its headers (opencl-c-headers) and build it "
      "again.");
}

}  // namespace octavo::gpu
