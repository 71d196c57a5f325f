#include "backend/gpu/opencl/library.h"

#include <algorithm>
#include <array>
#include <utility>

namespace octavo::gpu::opencl {
namespace {

SharedLibrary open_library() {
  SharedLibrary file("libOpenCL.so.1");
  if (!file.is_open()) {
    throw_input_error("OpenCL is not installed: {}. Install your GPU's OpenCL driver.",
                      file.fault());
  }
  return file;
}

// OpenCL's lists are asked for twice: for their size, and for their items.
template <class Item, class Ask>
std::vector<Item> list_from(const Ask& ask) {
  cl_uint count = 0;
  if (ask(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Item> items(count);
  if (ask(count, items.data(), nullptr) != CL_SUCCESS) return {};
  return items;
}

// Only AMD's driver tells.
uint64_t free_bytes_of(cl_device_id device, uint64_t total_bytes) {
  constexpr cl_device_info kGlobalFreeMemoryAmd = 0x4039;
  if (device_text(device, CL_DEVICE_EXTENSIONS).find("cl_amd_device_attribute_query") ==
      std::string::npos) {
    return total_bytes;
  }
  const size_t free_kib = device_value<std::array<size_t, 2>>(device, kGlobalFreeMemoryAmd)[0];
  return free_kib > 0 ? std::min<uint64_t>(free_kib << 10, total_bytes) : total_bytes;
}

DeviceInfo describe(cl_device_id device) {
  const auto type = device_value<cl_device_type>(device, CL_DEVICE_TYPE);
  const auto total_bytes = device_value<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
  // A simulator claims to be of every type.
  const bool is_processor = (type & CL_DEVICE_TYPE_CPU) != 0;
  return {.name = device_text(device, CL_DEVICE_NAME),
          .vendor = device_text(device, CL_DEVICE_VENDOR),
          .driver = device_text(device, CL_DRIVER_VERSION),
          .is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0 && !is_processor,
          .shares_host_memory =
              is_processor || device_value<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
          .total_bytes = total_bytes,
          .free_bytes = free_bytes_of(device, total_bytes),
          .max_buffer_bytes = device_value<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE)};
}

// Lower is better.
std::pair<bool, bool> preference(const FoundDevice& device) {
  return {!device.info.is_gpu, device.info.shares_host_memory};
}

}  // namespace

const Library& cl() {
  static const Library library = {open_library()};
  return library;
}

std::string error_name(cl_int status) {
  const auto named = [&](const char* name) { return fmt::format("{} ({})", name, status); };
  switch (status) {
#define OCTAVO_NAME(error) \
  case error:              \
    return named(#error)
    OCTAVO_NAME(CL_DEVICE_NOT_AVAILABLE);
    OCTAVO_NAME(CL_COMPILER_NOT_AVAILABLE);
    OCTAVO_NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    OCTAVO_NAME(CL_OUT_OF_RESOURCES);
    OCTAVO_NAME(CL_OUT_OF_HOST_MEMORY);
    OCTAVO_NAME(CL_BUILD_PROGRAM_FAILURE);
    OCTAVO_NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    OCTAVO_NAME(CL_INVALID_VALUE);
    OCTAVO_NAME(CL_INVALID_COMMAND_QUEUE);
    OCTAVO_NAME(CL_INVALID_BUILD_OPTIONS);
    OCTAVO_NAME(CL_INVALID_KERNEL_ARGS);
    OCTAVO_NAME(CL_INVALID_WORK_GROUP_SIZE);
    OCTAVO_NAME(CL_INVALID_BUFFER_SIZE);
#undef OCTAVO_NAME
    default:
      return named("OpenCL error");
  }
}

std::string device_text(cl_device_id device, cl_device_info name) {
  size_t size = 0;
  if (cl().clGetDeviceInfo(device, name, 0, nullptr, &size) != CL_SUCCESS) return "";
  std::vector<char> text(size + 1);
  cl().clGetDeviceInfo(device, name, size, text.data(), nullptr);
  return text.data();
}

std::vector<FoundDevice> find_devices() {
  std::vector<FoundDevice> found;
  for (cl_platform_id platform : list_from<cl_platform_id>(cl().clGetPlatformIDs)) {
    const auto ask = [&](cl_uint room, cl_device_id* devices, cl_uint* count) {
      return cl().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, devices, count);
    };
    for (cl_device_id device : list_from<cl_device_id>(ask)) {
      if (device_value<cl_bool>(device, CL_DEVICE_AVAILABLE) == 0) continue;
      FoundDevice next = {device, describe(device)};
      const auto place = std::ranges::upper_bound(found, preference(next), {}, preference);
      found.insert(place, std::move(next));
    }
  }
  return found;
}

}  // namespace octavo::gpu::opencl
