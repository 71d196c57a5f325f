#pragma once

#include <string_view>

#include "backend/gpu/opencl/listing.h"

namespace octavo::gpu::opencl {

struct Program {
  Owned<cl_program> kernels;
  bool groups_meet = false;
};

// With all that the device offers, or else with a warning in plain OpenCL 1.2. Throws an InputError
// with the start of the driver's log.
Program build_program(cl_context context, const FoundDevice& device, std::string_view preamble);

}  // namespace octavo::gpu::opencl
