// The system's OpenCL library.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <optional>
#include <string>
#include <type_traits>

#include "base/shared_library.h"

namespace octavo::gpu::opencl {

struct Library {
  SharedLibrary file;

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare.
#define OCTAVO_FUNCTION(name) decltype(&::name) name = file.find<decltype(::name)>(#name)
  OCTAVO_FUNCTION(clGetPlatformIDs);
  OCTAVO_FUNCTION(clGetPlatformInfo);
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
  OCTAVO_FUNCTION(clWaitForEvents);
  OCTAVO_FUNCTION(clReleaseEvent);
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

// Empty if the driver does not tell.
template <class Value>
std::optional<Value> told_value(cl_device_id device, cl_device_info name) {
  Value value{};
  const cl_int status =
      cl().clGetDeviceInfo(device, name, sizeof(Value), static_cast<void*>(&value), nullptr);
  return status == CL_SUCCESS ? std::optional(value) : std::nullopt;
}

// 0 if the driver does not tell.
template <class Value>
Value device_value(cl_device_id device, cl_device_info name) {
  return told_value<Value>(device, name).value_or(Value{});
}

std::string device_text(cl_device_id device, cl_device_info name);
bool has_extension(cl_device_id device, const char* name);

}  // namespace octavo::gpu::opencl
