// The system's OpenCL library, and the devices that it knows.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "backend/gpu/device.h"
#include "base/shared_library.h"

namespace octavo::gpu::opencl {

struct Library {
  SharedLibrary file;

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare.
#define OCTAVO_FUNCTION(name) decltype(&::name) name = file.find<decltype(::name)>(#name)
  OCTAVO_FUNCTION(clGetPlatformIDs);
  OCTAVO_FUNCTION(clGetDeviceIDs);
  OCTAVO_FUNCTION(clGetDeviceInfo);
  OCTAVO_FUNCTION(clCreateContext);
  OCTAVO_FUNCTION(clReleaseContext);
  OCTAVO_FUNCTION(clCreateCommandQueue);
  OCTAVO_FUNCTION(clReleaseCommandQueue);
  OCTAVO_FUNCTION(clCreateProgramWithSource);
  OCTAVO_FUNCTION(clBuildProgram);
  OCTAVO_FUNCTION(clGetProgramBuildInfo);
  OCTAVO_FUNCTION(clReleaseProgram);
  OCTAVO_FUNCTION(clCreateKernel);
  OCTAVO_FUNCTION(clSetKernelArg);
  OCTAVO_FUNCTION(clReleaseKernel);
  OCTAVO_FUNCTION(clCreateBuffer);
  OCTAVO_FUNCTION(clReleaseMemObject);
  OCTAVO_FUNCTION(clEnqueueWriteBuffer);
  OCTAVO_FUNCTION(clEnqueueReadBuffer);
  OCTAVO_FUNCTION(clEnqueueNDRangeKernel);
  OCTAVO_FUNCTION(clFlush);
  OCTAVO_FUNCTION(clFinish);
#undef OCTAVO_FUNCTION
};

// Throws an InputError if there is none.
const Library& cl();

// A handle, with the function that releases it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

// Such as "CL_OUT_OF_RESOURCES (-5)".
std::string error_name(cl_int status);

// 0 if the driver does not tell.
template <class Value>
Value device_value(cl_device_id device, cl_device_info name) {
  Value value{};
  cl().clGetDeviceInfo(device, name, sizeof value, &value, nullptr);
  return value;
}

std::string device_text(cl_device_id device, cl_device_info name);

struct FoundDevice {
  cl_device_id id;
  DeviceInfo info;
};

// In the order of list_opencl_devices().
std::vector<FoundDevice> find_devices();

}  // namespace octavo::gpu::opencl
