// What the GPU back end needs of OpenCL or CUDA.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "backend/gpu/launch.h"

namespace octavo::gpu {

struct DeviceInfo {
  std::string name;
  std::string vendor;
  std::string driver;
  // False for a processor or a simulator behind a GPU's interface, such as PoCL.
  bool is_gpu = false;
  // As an integrated GPU does.
  bool shares_host_memory = false;
  uint64_t total_bytes = 0;
  // When the device was listed or opened. The total, if the driver does not tell.
  uint64_t free_bytes = 0;
  uint64_t max_buffer_bytes = 0;
  // It orders memory between work-groups, as kernels/meeting.cl needs. Known once it is open.
  bool groups_meet = false;
};

// The device or its driver failed. Nothing on it can be trusted afterwards.
class DeviceLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Memory on a device, aligned to at least 16 bytes. It is destroyed before its device, and perhaps
// while submitted launches still use it. A later buffer may get the same address.
class Buffer {
 public:
  Buffer() = default;
  virtual ~Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
};

// What a device may add to the portable kernels: three sets of twins on its matrix units, and
// replaying a whole list of launches.
enum class FastPath { kInt8Products, kFloatProducts, kAttention, kReplay };

// One in-order queue. One thread at a time calls it, but not always the same one. Every call may
// throw DeviceLost.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  // The contents are undefined. Throws an InputError if there is no room.
  virtual std::unique_ptr<Buffer> allocate(size_t size_bytes) = 0;
  // `bytes` may be reused as soon as this returns.
  virtual void upload(std::span<const std::byte> bytes, const Buffer& to, size_t offset_bytes) = 0;
  // Starts the launches, each after the one before, and need not wait. Decode steps with as many
  // rows and a like length of context submit equal lists.
  //
  // A device may run a twin of its own for a kernel, with any grid. To keep a row's bits, the twins
  // of the two float products must sum alike, and so must attend's with and without `split`.
  virtual void submit(std::span<const Launch> launches) = 0;
  // Waits for all earlier work, and reads from the buffer's start.
  virtual void download(const Buffer& from, std::span<std::byte> bytes) = 0;
  // The same, but does not wait for what `meanwhile` uploads and submits.
  virtual void download_while(const Buffer& from, std::span<std::byte> bytes,
                              const std::function<void()>& meanwhile) {
    download(from, bytes);
    meanwhile();
  }

  // Whether it has the path, and by its rated speeds would be faster with it.
  virtual bool gains_from(FastPath /*path*/) const { return false; }
  // Each is off until then.
  virtual void enable(FastPath path, bool on) { state_of(path).enabled = on; }
  bool is_enabled(FastPath path) const { return paths_[static_cast<size_t>(path)].enabled; }
  // How many launches have taken it.
  uint64_t uses(FastPath path) const { return paths_[static_cast<size_t>(path)].uses; }

 protected:
  void count_uses(FastPath path, uint64_t launches) { state_of(path).uses += launches; }

 private:
  struct PathState {
    bool enabled = false;
    uint64_t uses = 0;
  };

  PathState& state_of(FastPath path) { return paths_[static_cast<size_t>(path)]; }

  std::array<PathState, static_cast<size_t>(FastPath::kReplay) + 1> paths_{};
};

}  // namespace octavo::gpu
