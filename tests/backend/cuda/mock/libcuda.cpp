// A libcuda.so.1 that runs kernels on the host, at once, and holds its caller to the driver's
// rules.
//
//   OCTAVO_MOCK_CARDS       compute capabilities, such as "90 90"; by default one sm_90
//   OCTAVO_MOCK_BYTES       each card's memory
//   OCTAVO_MOCK_INTEGRATED  1 if that is the host's
//   OCTAVO_MOCK_VERSION     the driver's, such as 12040
//   OCTAVO_MOCK_PACE        the microseconds that a timed product takes, and those for each row
//                           after its first; by default "0 0"
//   OCTAVO_MOCK_LOSS        a path; once it exists, the card has fallen off the bus
//   OCTAVO_MOCK_FAULT       what goes wrong: int8, tf32, graphs or nccl; module, which does not
//                           load; the name of a kernel, which does nothing; or "crash at start",
//                           "crash in a kernel", exit or hang
#include <cuda.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <csignal>
#include <cstring>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "backend/cuda/mock/emulator.h"
#include "backend/gpu/kernels/layout.h"
#include "base/arithmetic.h"
#include "device/device_speed.h"

namespace octavo::mock {
namespace {

using Work = std::vector<std::function<CUresult()>>;

struct Stream {
  std::optional<Work> captured;
};

std::mutex mutex;
pid_t started_in = 0;
int context_holds = 0;
thread_local bool has_context = false;
std::map<CUdeviceptr, size_t> allocations;
// Streams, modules, graphs and allocations.
int live_objects = 0;
std::set<std::string_view> launched_kernels;

std::string setting(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

std::vector<int> cards() {
  std::istringstream words(setting("OCTAVO_MOCK_CARDS", "90"));
  return {std::istream_iterator<int>(words), {}};
}

size_t total_bytes() { return std::stoull(setting("OCTAVO_MOCK_BYTES", "400000000")); }

size_t free_bytes() {
  size_t bytes = total_bytes();
  for (const auto& [address, size] : allocations) bytes -= size;
  return bytes;
}

// What is done to a card needs a context on this thread, in the process that started the driver.
template <class Action>
CUresult in_context(const Action& action) {
  const std::lock_guard lock(mutex);
  if (started_in != ::getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  if (!has_context || context_holds == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (::access(setting("OCTAVO_MOCK_LOSS", "").c_str(), F_OK) == 0) {
    return CUDA_ERROR_LAUNCH_FAILED;
  }
  return action();
}

template <class Handle, class Object>
CUresult create(Handle* handle, Object object) {
  return in_context([&] {
    *handle = reinterpret_cast<Handle>(new Object(std::move(object)));
    ++live_objects;
    return CUDA_SUCCESS;
  });
}

template <class Object>
CUresult destroy(void* handle) {
  const std::lock_guard lock(mutex);
  delete static_cast<Object*>(handle);
  --live_objects;
  return CUDA_SUCCESS;
}

template <class Value>
CUresult give(Value* out, Value value) {
  *out = std::move(value);
  return CUDA_SUCCESS;
}

Stream& stream_of(CUstream handle) { return *reinterpret_cast<Stream*>(handle); }

char* on_host(CUdeviceptr address) { return std::bit_cast<char*>(address); }

CUresult copy(void* to, const void* from, size_t size, CUdeviceptr address, CUstream stream) {
  return in_context([&] {
    if (stream_of(stream).captured) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    auto found = allocations.upper_bound(address);
    if (found == allocations.begin()) return CUDA_ERROR_INVALID_VALUE;
    --found;
    if (address + size > found->first + found->second) return CUDA_ERROR_INVALID_VALUE;
    std::memcpy(to, from, size);
    return CUDA_SUCCESS;
  });
}

// The layers by which a device's speed is measured would take minutes to emulate, and their results
// are not looked at. Empty for any other launch.
std::optional<std::chrono::microseconds> stated_time(const HostKernel& kernel, void** parameters) {
  const std::string_view name = kernel.name;
  const void* arguments = parameters[kernel.parameter_count - 1];
  if (name.starts_with("quantize_rows") &&
      static_cast<const gpu::PrepareArgs*>(arguments)->width == kTimedWidth) {
    return std::chrono::microseconds(0);
  }
  if (!name.starts_with("multiply_") || name == "multiply_unrounded") return std::nullopt;
  const auto& product = *static_cast<const gpu::MultiplyArgs*>(arguments);
  if (product.piece.columns != kTimedWidth) return std::nullopt;
  int first_row = 0;
  int further_row = 0;
  std::istringstream(setting("OCTAVO_MOCK_PACE", "0 0")) >> first_row >> further_row;
  return std::chrono::microseconds(first_row + further_row * (product.rows - 1));
}

// An allocation ends where a page that may not be touched begins.
constexpr size_t kGuardBytes = 1 << 16;
size_t usable_bytes(size_t size) { return round_up(size, kGuardBytes); }
size_t gap_bytes(size_t size) { return usable_bytes(size) - round_up<size_t>(size, 16); }

}  // namespace
}  // namespace octavo::mock

using namespace octavo::mock;

extern "C" int mock_cuda_live_objects() { return live_objects + context_holds; }
extern "C" bool mock_cuda_has_launched(const char* kernel) {
  return launched_kernels.contains(kernel);
}

CUresult cuInit(unsigned /*flags*/) {
  if (has_fault("crash at start")) std::raise(SIGSEGV);
  if (has_fault("exit")) std::exit(0);
  if (cards().empty()) return CUDA_ERROR_NO_DEVICE;
  if (started_in == 0) started_in = ::getpid();
  return started_in == ::getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDriverGetVersion(int* version) {
  return give(version, std::stoi(setting("OCTAVO_MOCK_VERSION", std::to_string(CUDA_VERSION))));
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  if (error == CUDA_ERROR_NO_DEVICE) return give(name, "CUDA_ERROR_NO_DEVICE");
  if (error == CUDA_ERROR_LAUNCH_FAILED) return give(name, "CUDA_ERROR_LAUNCH_FAILED");
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) { return give(count, static_cast<int>(cards().size())); }
CUresult cuDeviceGet(CUdevice* card, int ordinal) { return give(card, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*card*/) { return give(bytes, total_bytes()); }

CUresult cuDeviceGetName(char* name, int size, CUdevice card) {
  std::snprintf(name, size, "Mock %d", cards().at(card));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice card) {
  const int capability = cards().at(card);
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, capability / 10);
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return give(value, capability % 10);
  if (which != CU_DEVICE_ATTRIBUTE_INTEGRATED) return CUDA_ERROR_INVALID_VALUE;
  return give(value, std::stoi(setting("OCTAVO_MOCK_INTEGRATED", "0")));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*card*/) {
  const std::lock_guard lock(mutex);
  ++context_holds;
  return give(context, reinterpret_cast<CUcontext>(&context_holds));
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*card*/) {
  const std::lock_guard lock(mutex);
  --context_holds;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { return give(&has_context, context != nullptr); }

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = total_bytes();
  return in_context([&] { return give(free, free_bytes()); });
}

// Fresh memory is NaN in every format.
CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return in_context([&] {
    if (size == 0) return CUDA_ERROR_INVALID_VALUE;
    if (size > free_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
    void* pages = ::mmap(nullptr, usable_bytes(size) + kGuardBytes, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ::mprotect(pages, usable_bytes(size), PROT_READ | PROT_WRITE);
    *address = reinterpret_cast<CUdeviceptr>(pages) + gap_bytes(size);
    std::memset(on_host(*address), 0xFF, size);
    allocations[*address] = size;
    ++live_objects;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return in_context([&] {
    const size_t size = allocations.extract(address).mapped();
    ::munmap(on_host(address - gap_bytes(size)), usable_bytes(size) + kGuardBytes);
    --live_objects;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  return copy(on_host(to), from, size, to, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(to, on_host(from), size, from, stream);
}

CUresult cuMemAllocHost(void** memory, size_t size) {
  return in_context([&] {
    ++live_objects;
    return give<void*>(memory, new std::byte[size]);
  });
}

CUresult cuMemFreeHost(void* memory) {
  return in_context([&] {
    delete[] static_cast<std::byte*>(memory);
    --live_objects;
    return CUDA_SUCCESS;
  });
}

// An event holds the stream that it was last recorded on.
CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) { return create(event, CUstream()); }
CUresult cuEventDestroy(CUevent event) { return destroy<CUstream>(event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return give(reinterpret_cast<CUstream*>(event), stream);
}

CUresult cuEventSynchronize(CUevent event) {
  return cuStreamSynchronize(*reinterpret_cast<CUstream*>(event));
}

CUresult cuStreamCreate(CUstream* stream, unsigned /*flags*/) { return create(stream, Stream()); }
CUresult cuStreamDestroy(CUstream stream) { return destroy<Stream>(stream); }

CUresult cuStreamSynchronize(CUstream stream) {
  while (has_fault("hang")) ::pause();
  return in_context([&] {
    return stream_of(stream).captured ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  constexpr uint32_t kFatBinaryMagic = 0xBA55ED50;
  if (has_fault("module") || std::memcmp(image, &kFatBinaryMagic, sizeof kFatBinaryMagic) != 0) {
    return CUDA_ERROR_INVALID_IMAGE;
  }
  return create(module, host_kernels());
}

CUresult cuModuleUnload(CUmodule module) { return destroy<std::span<const HostKernel>>(module); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  for (const HostKernel& kernel : host_kernels()) {
    if (std::strcmp(kernel.name, name) == 0)
      return give(function, reinterpret_cast<CUfunction>(const_cast<HostKernel*>(&kernel)));
  }
  return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads,
                        unsigned threads_y, unsigned threads_z, unsigned /*shared_bytes*/,
                        CUstream stream, void** parameters, void** /*extra*/) {
  return in_context([&] {
    const auto& kernel = *reinterpret_cast<const HostKernel*>(function);
    const bool is_group =
        static_cast<int>(threads) == kernel.group_size && threads_y * threads_z == 1;
    if (!is_group || std::min({x, y, z}) == 0 || std::max(y, z) > 65535) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    launched_kernels.insert(kernel.name);
    if (has_fault("crash in a kernel")) std::raise(SIGSEGV);
    if (has_fault(kernel.name)) return CUDA_SUCCESS;
    const auto run = [=, bound = kernel.bind(parameters), time = stated_time(kernel, parameters)] {
      if (time) {
        std::this_thread::sleep_for(*time);
        return CUDA_SUCCESS;
      }
      return run_grid({x, y, z}, threads, bound) ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_INSTRUCTION;
    };
    if (!stream_of(stream).captured) return run();
    stream_of(stream).captured->emplace_back(run);
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return in_context([&] { return give(&stream_of(stream).captured, std::optional(Work())); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return create(graph, std::exchange(stream_of(stream).captured, std::nullopt).value());
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph,
                                     unsigned long long /*flags*/) {
  Work work = *reinterpret_cast<Work*>(graph);
  if (has_fault("graphs")) work.pop_back();
  return create(instance, work);
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream /*stream*/) {
  return in_context([&] {
    for (const auto& node : *reinterpret_cast<Work*>(instance)) {
      if (const CUresult result = node(); result != CUDA_SUCCESS) return result;
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphDestroy(CUgraph graph) { return destroy<Work>(graph); }
CUresult cuGraphExecDestroy(CUgraphExec instance) { return destroy<Work>(instance); }
