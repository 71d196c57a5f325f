#include "backend/gpu/opencl/opencl_device.h"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "backend/gpu/opencl/command_buffers.h"
#include "backend/gpu/opencl/program.h"
#include "base/printable.h"

namespace octavo::gpu {
namespace opencl {
namespace {

class OpenClBuffer : public Buffer {
 public:
  OpenClBuffer(cl_mem memory, CommandBuffers& recordings)
      : memory_(memory, cl().clReleaseMemObject), recordings_(recordings) {}
  ~OpenClBuffer() override { recordings_.clear(); }

  static cl_mem memory_of(const Buffer* buffer) {
    return buffer != nullptr ? static_cast<const OpenClBuffer*>(buffer)->memory_.get() : nullptr;
  }

 private:
  // The driver keeps it for as long as queued commands use it.
  Owned<cl_mem> memory_;
  CommandBuffers& recordings_;
};

class OpenClDevice final : public Device {
 public:
  OpenClDevice(const FoundDevice& device, std::string_view preamble) : info_(device.info) {
    if (const auto most = device_value<size_t>(device.id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
        most < kLargeGroup) {
      throw_input_error("{} has work-groups of {}, and the kernels need {}. Use --device cpu.",
                        info_.name, most, kLargeGroup);
    }
    cl_int status = CL_SUCCESS;
    context_.reset(cl().clCreateContext(nullptr, 1, &device.id, nullptr, nullptr, &status));
    check_start(status, "a context");
    queue_.reset(cl().clCreateCommandQueue(context_.get(), device.id, 0, &status));
    check_start(status, "a queue");
    recordings_ = std::make_unique<CommandBuffers>(device.id, queue_.get());
    const auto [program, groups_meet] = build_program(context_.get(), device, preamble);
    info_.groups_meet = groups_meet;
    for (const KernelInfo& kernel : kKernels) {
      kernels_.emplace_back(cl().clCreateKernel(program.get(), kernel.name, &status),
                            cl().clReleaseKernel);
      check_start(status, kernel.name);
    }
    // The program has it only if the device has matrix units.
    matrix_product_.reset(cl().clCreateKernel(program.get(), "multiply_tiled_matrix", &status));
  }

  // A driver's threads must not be at work when the process ends.
  ~OpenClDevice() override { cl().clFinish(queue_.get()); }

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Buffer> allocate(size_t size_bytes) override {
    cl_int status = CL_SUCCESS;
    auto buffer = std::make_unique<OpenClBuffer>(
        cl().clCreateBuffer(context_.get(), CL_MEM_READ_WRITE, size_bytes, nullptr, &status),
        *recordings_);
    // Drivers allocate at the first use, which should not be in the middle of a step.
    if (status == CL_SUCCESS) status = write(std::array{std::byte{}}, *buffer, 0);
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
        status == CL_INVALID_BUFFER_SIZE) {
      throw_input_error(
          "{} has no room for another {}: {}. Stop other programs that use it, or lower "
          "--gpu-memory-utilization.",
          info_.name, format_bytes(size_bytes), error_name(status));
    }
    check(status, "an allocation");
    return buffer;
  }

  void upload(std::span<const std::byte> bytes, const Buffer& to, size_t offset_bytes) override {
    // A step's inputs are written from copies, so that the host need not wait for the step before.
    constexpr size_t kMostCopiedBytes = 64 << 10;
    constexpr size_t kMostCopies = 64;
    if (bytes.size() > kMostCopiedBytes) return check(write(bytes, to, offset_bytes), "an upload");
    if (copies_.size() == kMostCopies) {
      check(cl().clFinish(queue_.get()), "an upload");
      dropped_copies_ += std::exchange(copies_, {}).size();
    }
    check(write(copies_.emplace_back(bytes.begin(), bytes.end()), to, offset_bytes, CL_FALSE),
          "an upload");
  }

  void submit(std::span<const Launch> launches) override {
    const auto ready = [this](const Launch& launch) { return make_ready(launch); };
    if (is_enabled(FastPath::kReplay) && recordings_->replay(launches, ready)) {
      count_uses(FastPath::kReplay, launches.size());
    } else {
      for (const Launch& launch : launches) enqueue(launch);
    }
    check(cl().clFlush(queue_.get()), "a step");
  }

  void download(const Buffer& from, std::span<std::byte> bytes) override {
    read(from, bytes, nullptr);
    note_done(progress());
  }

  void download_while(const Buffer& from, std::span<std::byte> bytes,
                      const std::function<void()>& meanwhile) override {
    // It outlasts this call, which `meanwhile` may leave before the read ends.
    arriving_.resize(bytes.size());
    cl_event event = nullptr;
    read(from, arriving_, &event);
    const Owned<cl_event> owner(event, cl().clReleaseEvent);
    const Progress before = progress();
    meanwhile();
    check(cl().clWaitForEvents(1, &event), "a step");
    note_done(before);
    std::ranges::copy(arriving_, bytes.begin());
  }

  bool gains_from(FastPath path) const override {
    return (path == FastPath::kInt8Products && matrix_product_) ||
           (path == FastPath::kReplay && recordings_->are_offered());
  }

  void enable(FastPath path, bool on) override {
    recordings_->clear();
    Device::enable(path, on);
  }

 private:
  // How many of each have been queued.
  struct Progress {
    uint64_t copies;
    uint64_t replays;
  };

  Progress progress() const { return {dropped_copies_ + copies_.size(), recordings_->replays()}; }

  void note_done(Progress done) {
    for (; dropped_copies_ < done.copies; ++dropped_copies_) copies_.pop_front();
    recordings_->note_done(done.replays);
  }

  // It waits, unless there is an event.
  void read(const Buffer& from, std::span<std::byte> bytes, cl_event* event) const {
    check(cl().clEnqueueReadBuffer(queue_.get(), OpenClBuffer::memory_of(&from),
                                   event == nullptr ? CL_TRUE : CL_FALSE, 0, bytes.size(),
                                   bytes.data(), 0, nullptr, event),
          "a step");
  }

  void check_start(cl_int status, const char* what) const {
    if (status == CL_SUCCESS) return;
    throw_input_error("The driver of {} failed to make {}: {}. Update it, or use --device cpu.",
                      info_.name, what, error_name(status));
  }

  void check(cl_int status, const char* what) const {
    if (status == CL_SUCCESS) return;
    throw DeviceLost(fmt::format("{} failed in {}: {}", info_.name, what, error_name(status)));
  }

  cl_int write(std::span<const std::byte> bytes, const Buffer& to, size_t offset_bytes,
               cl_bool waits = CL_TRUE) const {
    return cl().clEnqueueWriteBuffer(queue_.get(), OpenClBuffer::memory_of(&to), waits,
                                     offset_bytes, bytes.size(), bytes.data(), 0, nullptr, nullptr);
  }

  ReadyKernel make_ready(const Launch& launch) {
    const auto [name, group_size] = kKernels[static_cast<size_t>(launch.kernel)];
    cl_kernel kernel = kernels_[static_cast<size_t>(launch.kernel)].get();
    if (launch.kernel == Kernel::kMultiplyTiledInt8 && is_enabled(FastPath::kInt8Products)) {
      kernel = matrix_product_.get();
      count_uses(FastPath::kInt8Products, 1);
    }
    for (int i = 0; i < launch.buffer_count; ++i) {
      cl_mem memory = OpenClBuffer::memory_of(launch.buffers[i]);
      check(cl().clSetKernelArg(kernel, i, sizeof(cl_mem), static_cast<const void*>(&memory)),
            name);
    }
    check(cl().clSetKernelArg(kernel, launch.buffer_count, launch.argument_bytes,
                              launch.arguments.data()),
          name);
    const std::array<size_t, 3> group = {static_cast<size_t>(group_size), 1, 1};
    const std::array<size_t, 3> all = {group[0] * launch.grid.x, static_cast<size_t>(launch.grid.y),
                                       static_cast<size_t>(launch.grid.z)};
    return {kernel, all, group};
  }

  void enqueue(const Launch& launch) {
    const auto [kernel, all, group] = make_ready(launch);
    check(cl().clEnqueueNDRangeKernel(queue_.get(), kernel, all.size(), nullptr, all.data(),
                                      group.data(), 0, nullptr, nullptr),
          kKernels[static_cast<size_t>(launch.kernel)].name);
  }

  DeviceInfo info_;
  Owned<cl_context> context_{nullptr, cl().clReleaseContext};
  Owned<cl_command_queue> queue_{nullptr, cl().clReleaseCommandQueue};
  std::vector<Owned<cl_kernel>> kernels_;
  Owned<cl_kernel> matrix_product_{nullptr, cl().clReleaseKernel};
  std::unique_ptr<CommandBuffers> recordings_;
  std::deque<std::vector<std::byte>> copies_;
  uint64_t dropped_copies_ = 0;
  std::vector<std::byte> arriving_;
};

}  // namespace
}  // namespace opencl

bool has_opencl() { return true; }

std::vector<DeviceInfo> list_opencl_devices() {
  std::vector<DeviceInfo> devices;
  try {
    for (auto& device : opencl::find_devices()) devices.push_back(std::move(device.info));
  } catch (const InputError&) {
    // No library means no devices. Opening one gives the reason.
    return {};
  }
  return devices;
}

std::unique_ptr<Device> open_opencl_device(int index, std::string_view preamble) {
  const std::vector<opencl::FoundDevice> devices = opencl::find_devices();
  if (devices.empty()) {
    throw_input_error(
        "OpenCL knows no device. Install your GPU's OpenCL driver, and check that this user may "
        "open /dev/dri and /dev/kfd.");
  }
  if (index < 0 || index >= std::ssize(devices)) {
    throw_input_error("There is no OpenCL device {}: they are numbered 0 to {}.", index,
                      devices.size() - 1);
  }
  return std::make_unique<opencl::OpenClDevice>(devices[index], preamble);
}

}  // namespace octavo::gpu
