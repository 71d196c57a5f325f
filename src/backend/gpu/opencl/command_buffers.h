// cl_khr_command_buffer, which replays a whole step with one call.
#pragma once

#include <functional>
#include <span>

#include "backend/gpu/opencl/library.h"
#include "backend/gpu/replay_cache.h"

namespace octavo::gpu::opencl {

// A kernel whose arguments are set, with the sizes of its range.
struct ReadyKernel {
  cl_kernel kernel = nullptr;
  std::array<size_t, 3> all{};
  std::array<size_t, 3> group{};
};

class CommandBuffers {
 public:
  CommandBuffers(cl_device_id device, cl_command_queue queue);
  ~CommandBuffers() { clear(); }
  CommandBuffers(const CommandBuffers&) = delete;
  CommandBuffers& operator=(const CommandBuffers&) = delete;

  bool are_offered() const { return create_ && add_kernel_ && finalize_ && enqueue_ && release_; }
  // False if the launches are still to be started, one by one.
  bool replay(std::span<const Launch> launches,
              const std::function<ReadyKernel(const Launch&)>& ready);
  uint64_t replays() const { return replays_; }
  // That many of the replays have ended.
  void note_done(uint64_t replays) { done_ = replays; }
  void clear();

 private:
  // The extension is provisional, so each version of the headers declares other types for it.
  struct Commands;
  using SyncPoint = cl_uint;

  struct Recording {
    // Null if the driver would not record the list.
    Owned<Commands*> commands;
    // It may not be queued again while it may still be running.
    uint64_t free_after_replays = 0;
  };

  Recording record(std::span<const Launch> launches,
                   const std::function<ReadyKernel(const Launch&)>& ready) const;

  cl_command_queue queue_;
  Commands* (*create_)(cl_uint, const cl_command_queue*, const void*, cl_int*) = nullptr;
  cl_int (*add_kernel_)(Commands*, cl_command_queue, const void*, cl_kernel, cl_uint, const size_t*,
                        const size_t*, const size_t*, cl_uint, const SyncPoint*, SyncPoint*,
                        void*) = nullptr;
  cl_int (*finalize_)(Commands*) = nullptr;
  cl_int (*enqueue_)(cl_uint, cl_command_queue*, Commands*, cl_uint, const cl_event*,
                     cl_event*) = nullptr;
  cl_int (*release_)(Commands*) = nullptr;
  // Two of each list, since a step that runs ahead is queued while its like still runs.
  ReplayCache<std::array<Recording, 2>> recordings_;
  uint64_t replays_ = 0;
  uint64_t done_ = 0;
};

}  // namespace octavo::gpu::opencl
