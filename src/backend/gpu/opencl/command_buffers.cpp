#include "backend/gpu/opencl/command_buffers.h"

namespace octavo::gpu::opencl {
namespace {

// 0 without the extension.
cl_uint extension_version(cl_device_id device) {
  constexpr cl_device_info kExtensionsWithVersion = 0x1060;
  struct Extension {
    cl_uint version;
    std::array<char, 64> name;
  };
  for (const auto& [version, name] :
       device_value<std::array<Extension, 256>>(device, kExtensionsWithVersion)) {
    if (std::string_view(name.data()) == "cl_khr_command_buffer") return version;
  }
  return 0;
}

}  // namespace

CommandBuffers::CommandBuffers(cl_device_id device, cl_command_queue queue) : queue_(queue) {
  // That is 0.9.0, with which PoCL 3 gives wrong results.
  constexpr cl_uint kFirstDraft = 9 << 12;
  if (extension_version(device) <= kFirstDraft) return;
  const auto address_of = cl().file.find<decltype(::clGetExtensionFunctionAddressForPlatform)>(
      "clGetExtensionFunctionAddressForPlatform");
  auto* platform = device_value<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(address_of(platform, name));
  };
  find(create_, "clCreateCommandBufferKHR");
  find(add_kernel_, "clCommandNDRangeKernelKHR");
  find(finalize_, "clFinalizeCommandBufferKHR");
  find(enqueue_, "clEnqueueCommandBufferKHR");
  find(release_, "clReleaseCommandBufferKHR");
}

bool CommandBuffers::replay(std::span<const Launch> launches,
                            const std::function<ReadyKernel(const Launch&)>& ready) {
  if (recordings_.is_full()) clear();
  auto* pair = recordings_.find(
      launches, [&] { return std::array{record(launches, ready), record(launches, ready)}; });
  if (pair == nullptr) return false;
  Recording& older = *std::ranges::min_element(*pair, {}, &Recording::free_after_replays);
  if (!older.commands || done_ < older.free_after_replays) return false;
  older.free_after_replays = ++replays_;
  return enqueue_(0, nullptr, older.commands.get(), 0, nullptr, nullptr) == CL_SUCCESS;
}

void CommandBuffers::clear() {
  if (recordings_.empty()) return;
  cl().clFinish(queue_);
  recordings_.clear();
}

CommandBuffers::Recording CommandBuffers::record(
    std::span<const Launch> launches,
    const std::function<ReadyKernel(const Launch&)>& ready) const {
  cl_int status = CL_SUCCESS;
  Owned<Commands*> commands(create_(1, &queue_, nullptr, &status), release_);
  // Early versions order commands only by these.
  std::optional<SyncPoint> before;
  for (size_t i = 0; i < launches.size() && status == CL_SUCCESS; ++i) {
    const auto [kernel, all, group] = ready(launches[i]);
    SyncPoint own = 0;
    status = add_kernel_(commands.get(), nullptr, nullptr, kernel, all.size(), nullptr, all.data(),
                         group.data(), before ? 1 : 0, before ? &*before : nullptr, &own, nullptr);
    before = own;
  }
  if (status != CL_SUCCESS || finalize_(commands.get()) != CL_SUCCESS) commands.reset();
  return {std::move(commands)};
}

}  // namespace octavo::gpu::opencl
