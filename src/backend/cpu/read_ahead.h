#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <vector>

#include "backend/cpu/kernels/int8_kernel.h"

namespace octavo::cpu {

// How a layer's tasks are read as streams: each thread's share is cut into kStreams runs, which it
// walks side by side.
struct StreamPlan {
  int tasks;
  int shares;

  int run_length() const { return divide_up(divide_up(tasks, shares), kStreams); }
  int share_start(int share) const { return tasks * share / shares; }
};

// Keeps memory busy while a thread waits: it brings the start of its streams in the next layer into
// its own cache.
class ReadAhead {
 public:
  explicit ReadAhead(int threads) : progress_(threads) {}

  // Layers are added in the order in which a step runs them. Returns the layer's number.
  int add(const std::byte* weights, size_t group_bytes, int groups);
  void expect_layer_after(int number);
  // A fraction of a microsecond's work. False if there is none.
  bool go_on(int thread);

 private:
  struct Layer {
    const std::byte* weights;
    size_t group_bytes;
    int groups;
  };
  struct alignas(64) Progress {
    const Layer* layer = nullptr;
    size_t bytes = 0;
  };

  std::deque<Layer> layers_;
  std::vector<Progress> progress_;
  alignas(64) std::atomic<const Layer*> expected_ = nullptr;
};

}  // namespace octavo::cpu
