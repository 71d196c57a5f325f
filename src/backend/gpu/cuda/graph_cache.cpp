#include "backend/gpu/cuda/graph_cache.h"

namespace octavo::gpu::cuda {

bool GraphCache::run(std::span<const Launch> launches, const std::function<void()>& launch_each) {
  if (graphs_.is_full()) clear();
  const Owned<CUgraphExec>* graph = graphs_.find(launches, [&] { return capture(launch_each); });
  if (graph == nullptr) {
    launch_each();
    return false;
  }
  queue_.check(queue_.driver().launch_graph(graph->get(), queue_.stream()));
  return true;
}

void GraphCache::clear() {
  if (graphs_.empty()) return;
  queue_.drain();
  graphs_.clear();
}

Owned<CUgraphExec> GraphCache::capture(const std::function<void()>& launch_each) const {
  const Driver& driver = queue_.driver();
  // Other threads, such as NCCL's, may go on calling the driver.
  queue_.check(driver.begin_capture(queue_.stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  launch_each();
  CUgraph captured = nullptr;
  queue_.check(driver.end_capture(queue_.stream(), &captured));
  const Owned<CUgraph> graph(captured, driver.destroy_graph);
  CUgraphExec instance = nullptr;
  queue_.check(driver.instantiate_graph(&instance, graph.get(), /*flags=*/0));
  return {instance, driver.destroy_instance};
}

}  // namespace octavo::gpu::cuda
