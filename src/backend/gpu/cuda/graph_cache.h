#pragma once

#include <functional>
#include <span>

#include "backend/gpu/cuda/cuda_queue.h"
#include "backend/gpu/replay_cache.h"

namespace octavo::gpu::cuda {

class GraphCache {
 public:
  explicit GraphCache(const CudaQueue& queue) : queue_(queue) {}
  ~GraphCache() { clear(); }
  GraphCache(const GraphCache&) = delete;
  GraphCache& operator=(const GraphCache&) = delete;

  // Starts the launches, and says whether that was as a graph. `launch_each` must start them on the
  // queue and do nothing else.
  bool run(std::span<const Launch> launches, const std::function<void()>& launch_each);
  void clear();

 private:
  Owned<CUgraphExec> capture(const std::function<void()>& launch_each) const;

  const CudaQueue& queue_;
  ReplayCache<Owned<CUgraphExec>> graphs_;
};

}  // namespace octavo::gpu::cuda
