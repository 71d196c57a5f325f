#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "backend/gpu/cuda/cuda_queue.h"

namespace octavo::gpu::cuda {

// Graphs of the lists of launches that have come more than once, as those of decode steps do.
// Positions and page tables are data, so one graph serves many steps and requests.
class GraphCache {
 public:
  explicit GraphCache(const CudaQueue& queue) : queue_(queue) {}
  ~GraphCache() { clear(); }
  GraphCache(const GraphCache&) = delete;
  GraphCache& operator=(const GraphCache&) = delete;

  // Starts the launches, and says whether that was as a graph. `launch_each` must start them on the
  // queue and do nothing else.
  bool run(std::span<const Launch> launches, const std::function<void()>& launch_each);
  // A graph holds the addresses of buffers and kernels, so it must not outlast a change of either.
  void clear();

 private:
  // Empty for a list that has come once.
  struct Entry {
    std::vector<Launch> launches;
    Owned<CUgraphExec> graph{nullptr, nullptr};
  };

  Owned<CUgraphExec> capture(const std::function<void()>& launch_each) const;

  const CudaQueue& queue_;
  // By the hash of the list.
  std::unordered_map<size_t, Entry> entries_;
  size_t captured_launches_ = 0;
};

}  // namespace octavo::gpu::cuda
