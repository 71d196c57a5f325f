#pragma once

#include "backend/gpu/queue.h"
#include "base/error.h"
#include "ops/backend.h"

namespace octavo::gpu {

class DeviceActivations : public Activations {
 public:
  DeviceActivations(Queue& queue, int max_rows, int width)
      : memory_(queue.allocate(sizeof(float) * max_rows * width)),
        max_rows_(max_rows),
        width_(width) {}

  const Buffer* buffer() const { return memory_.get(); }
  int max_rows() const { return max_rows_; }
  int width() const { return width_; }
  int rows() const { return rows_; }
  void set_rows(int rows) {
    OCTAVO_CHECK(rows <= max_rows_);
    rows_ = rows;
  }

 private:
  Memory memory_;
  int max_rows_;
  int width_;
  int rows_ = 0;
};

inline constexpr int kMeetingCounters = 1 << 15;

// What every operation runs on. Nothing in the scratch buffers outlasts an operation, and
// scratch_bytes() bounds their sizes.
struct Context {
  Queue& queue;
  // A product's input.
  Scratch prepared{queue};
  Scratch codes{queue};
  Scratch code_scales{queue};
  // Queries, mixed rows or the experts' inner rows.
  Scratch first{queue};
  // Attention's partial results, the experts' results or the sampler's copies.
  Scratch second{queue};
  Scratch routing{queue};
  Scratch folded{queue};
  Scratch top{queue};
  // The step's rows at position 0.
  StepInput first_rows{queue};
  // For kernels/meeting.cl. They are 0 between launches.
  Memory counters = queue.store(std::vector<uint32_t>(kMeetingCounters));
};

// Partial results that split rows may have beyond one each. Further rows are not split: with that
// much to do, a device is busy anyway.
inline constexpr int kMaxSplitSegments = 4096;

// The experts take this many tokens at a time.
inline constexpr int kExpertPassTokens = 1024;

}  // namespace octavo::gpu
