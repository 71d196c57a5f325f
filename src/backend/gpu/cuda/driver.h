// NVIDIA's driver, opened at run time. Nothing of CUDA is linked.
#pragma once

#include <cuda.h>

#include <string>
#include <type_traits>

#include "base/shared_library.h"

namespace octavo::gpu::cuda {

// Each member's name, and the driver's function that it points to.
#define OCTAVO_CUDA_FUNCTIONS(X)                    \
  X(init, cuInit)                                   \
  X(version, cuDriverGetVersion)                    \
  X(error_name, cuGetErrorName)                     \
  X(count_devices, cuDeviceGetCount)                \
  X(get_device, cuDeviceGet)                        \
  X(device_name, cuDeviceGetName)                   \
  X(device_attribute, cuDeviceGetAttribute)         \
  X(device_bytes, cuDeviceTotalMem)                 \
  X(retain_context, cuDevicePrimaryCtxRetain)       \
  X(release_context, cuDevicePrimaryCtxRelease)     \
  X(enter_context, cuCtxSetCurrent)                 \
  X(memory_info, cuMemGetInfo)                      \
  X(allocate, cuMemAlloc)                           \
  X(free, cuMemFree)                                \
  X(upload, cuMemcpyHtoDAsync)                      \
  X(download, cuMemcpyDtoHAsync)                    \
  X(allocate_pinned, cuMemAllocHost)                \
  X(free_pinned, cuMemFreeHost)                     \
  X(create_event, cuEventCreate)                    \
  X(destroy_event, cuEventDestroy)                  \
  X(record_event, cuEventRecord)                    \
  X(wait_for_event, cuEventSynchronize)             \
  X(create_stream, cuStreamCreate)                  \
  X(destroy_stream, cuStreamDestroy)                \
  X(wait, cuStreamSynchronize)                      \
  X(load_module, cuModuleLoadData)                  \
  X(unload_module, cuModuleUnload)                  \
  X(find_kernel, cuModuleGetFunction)               \
  X(launch, cuLaunchKernel)                         \
  X(begin_capture, cuStreamBeginCapture)            \
  X(end_capture, cuStreamEndCapture)                \
  X(instantiate_graph, cuGraphInstantiateWithFlags) \
  X(launch_graph, cuGraphLaunch)                    \
  X(destroy_graph, cuGraphDestroy)                  \
  X(destroy_instance, cuGraphExecDestroy)

class Driver {
 public:
  // Throws an InputError if there is no driver, if it is too old, or if it finds no card.
  static const Driver& get();

  // Such as "CUDA 13.0".
  std::string describe() const;
  std::string name_of(CUresult error) const;
  // For before a device is in use, when a failure is an InputError. `action` follows "Cannot".
  void require(CUresult result, const char* action) const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name that is being declared.
#define OCTAVO_MEMBER(member, function) std::add_pointer_t<decltype(function)> member = nullptr;
  OCTAVO_CUDA_FUNCTIONS(OCTAVO_MEMBER)
#undef OCTAVO_MEMBER

 private:
  Driver();

  int version_ = 0;
};

}  // namespace octavo::gpu::cuda
