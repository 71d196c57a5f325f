// A libOpenCL.so.1 that offers AMD cards of 1 GB, and takes every call but runs no kernel.
//
//   OCTAVO_MOCK_PLATFORMS  each with the PCI buses of its cards, such as "rusticl:34 rocm:3". The
//                          drivers are rocm, rusticl, and clover, which does not tell the bus
//   OCTAVO_MOCK_FREE_KIB   what rocm says is free
//   OCTAVO_MOCK_FAULT      listing, which crashes
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <sstream>
#include <string>

struct _cl_device_id {  // NOLINT(readability-identifier-naming)
  std::string driver;
  cl_uchar bus;
};

struct _cl_platform_id {  // NOLINT(readability-identifier-naming)
  std::string driver;
  std::deque<_cl_device_id> devices;
};

namespace {

constexpr cl_ulong kCardBytes = 1'000'000'000;

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

std::deque<_cl_platform_id> read_platforms() {
  if (setting("OCTAVO_MOCK_FAULT", "") == "listing") std::raise(SIGSEGV);
  std::deque<_cl_platform_id> platforms;
  std::istringstream words(setting("OCTAVO_MOCK_PLATFORMS", "rocm:3"));
  for (std::string driver, buses; std::getline(words >> std::ws, driver, ':') >> buses;) {
    platforms.push_back({driver, {}});
    for (const char bus : buses) {
      platforms.back().devices.push_back({driver, static_cast<cl_uchar>(bus - '0')});
    }
  }
  return platforms;
}

template <class Item>
cl_int list(std::deque<Item>& items, cl_uint room, Item** out, cl_uint* count) {
  if (count != nullptr) *count = items.size();
  for (cl_uint i = 0; i < std::min<size_t>(room, items.size()); ++i) out[i] = &items[i];
  return CL_SUCCESS;
}

// Where the answer to a query goes.
struct Reply {
  size_t room;
  void* out;
  size_t* size;

  cl_int bytes(const void* from, size_t size_bytes) const {
    if (size != nullptr) *size = size_bytes;
    if (out == nullptr) return CL_SUCCESS;
    if (room < size_bytes) return CL_INVALID_VALUE;
    std::memcpy(out, from, size_bytes);
    return CL_SUCCESS;
  }
  cl_int text(const std::string& words) const { return bytes(words.c_str(), words.size() + 1); }
  template <class Value>
  cl_int value(Value given) const {
    return bytes(&given, sizeof given);
  }
};

template <class Handle>
Handle made(cl_int* status) {
  static int anything = 0;
  *status = CL_SUCCESS;
  return reinterpret_cast<Handle>(&anything);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* out, cl_uint* count) {
  static std::deque<_cl_platform_id> platforms = read_platforms();
  return list(platforms, room, out, count);
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t room, void* out,
                         size_t* size) {
  if (name != CL_PLATFORM_VENDOR) return CL_INVALID_VALUE;
  const char* vendor = platform->driver == "rocm" ? "Advanced Micro Devices, Inc." : "Mesa/X.org";
  return Reply{room, out, size}.text(vendor);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type, cl_uint room, cl_device_id* out,
                      cl_uint* count) {
  return list(platform->devices, room, out, count);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* out,
                       size_t* size) {
  const Reply reply = {room, out, size};
  switch (name) {
    case CL_DEVICE_NAME:
      return reply.text(device->driver + std::to_string(device->bus));
    case CL_DEVICE_EXTENSIONS:
      if (device->driver == "rocm") return reply.text("cl_amd_device_attribute_query");
      return reply.text(device->driver == "rusticl" ? "cl_khr_pci_bus_info" : "");
    case CL_DEVICE_TYPE:
      return reply.value<cl_device_type>(CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_AVAILABLE:
      return reply.value<cl_bool>(CL_TRUE);
    case CL_DEVICE_VENDOR_ID:
      return reply.value<cl_uint>(0x1002);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
      return reply.value(kCardBytes);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
      return reply.value<size_t>(256);
    case CL_DEVICE_PCI_BUS_INFO_KHR:
      // No real card is in a slot with this last number.
      return reply.value(cl_device_pci_bus_info_khr{0, device->bus, 0, 9});
    case CL_DEVICE_TOPOLOGY_AMD: {
      std::array<cl_uchar, 24> topology = {1};
      topology[21] = device->bus;
      topology[23] = 9;
      return reply.value(topology);
    }
    case CL_DEVICE_GLOBAL_FREE_MEMORY_AMD: {
      const size_t free_kib = std::stoul(setting("OCTAVO_MOCK_FREE_KIB", "900000"));
      return reply.value(std::array{free_kib, free_kib});
    }
    default:
      return CL_INVALID_VALUE;
  }
}

cl_context clCreateContext(const cl_context_properties*, cl_uint, const cl_device_id*,
                           void (*)(const char*, const void*, size_t, void*), void*,
                           cl_int* status) {
  return made<cl_context>(status);
}
cl_command_queue clCreateCommandQueue(cl_context, cl_device_id, cl_command_queue_properties,
                                      cl_int* status) {
  return made<cl_command_queue>(status);
}
cl_program clCreateProgramWithSource(cl_context, cl_uint, const char**, const size_t*,
                                     cl_int* status) {
  return made<cl_program>(status);
}
cl_kernel clCreateKernel(cl_program, const char*, cl_int* status) {
  return made<cl_kernel>(status);
}
cl_mem clCreateBuffer(cl_context, cl_mem_flags, size_t, void*, cl_int* status) {
  return made<cl_mem>(status);
}

cl_int clEnqueueReadBuffer(cl_command_queue, cl_mem, cl_bool, size_t, size_t size, void* out,
                           cl_uint, const cl_event*, cl_event*) {
  std::memset(out, 0, size);
  return CL_SUCCESS;
}

#define OCTAVO_IDLE(function, ...) \
  cl_int function(__VA_ARGS__) { return CL_SUCCESS; }
OCTAVO_IDLE(clBuildProgram, cl_program, cl_uint, const cl_device_id*, const char*,
            void (*)(cl_program, void*), void*)
OCTAVO_IDLE(clGetProgramBuildInfo, cl_program, cl_device_id, cl_program_build_info, size_t, void*,
            size_t*)
OCTAVO_IDLE(clSetKernelArg, cl_kernel, cl_uint, size_t, const void*)
OCTAVO_IDLE(clEnqueueWriteBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, const void*,
            cl_uint, const cl_event*, cl_event*)
OCTAVO_IDLE(clEnqueueNDRangeKernel, cl_command_queue, cl_kernel, cl_uint, const size_t*,
            const size_t*, const size_t*, cl_uint, const cl_event*, cl_event*)
OCTAVO_IDLE(clWaitForEvents, cl_uint, const cl_event*)
OCTAVO_IDLE(clReleaseEvent, cl_event)
OCTAVO_IDLE(clFlush, cl_command_queue)
OCTAVO_IDLE(clFinish, cl_command_queue)
OCTAVO_IDLE(clReleaseContext, cl_context)
OCTAVO_IDLE(clReleaseCommandQueue, cl_command_queue)
OCTAVO_IDLE(clReleaseProgram, cl_program)
OCTAVO_IDLE(clReleaseKernel, cl_kernel)
OCTAVO_IDLE(clReleaseMemObject, cl_mem)
// NOLINTEND(readability-identifier-naming)
