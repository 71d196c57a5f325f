#include "backend/gpu/cuda/graph_cache.h"

#include <algorithm>
#include <string_view>

namespace octavo::gpu::cuda {
namespace {

// A graph of fewer saves nothing.
constexpr size_t kFewestLaunches = 3;
// Graphs take memory on the device too. This is about a hundred steps of a dense model.
constexpr size_t kMostLaunches = size_t{1} << 15;

size_t hash_of(std::span<const Launch> launches) {
  static_assert(std::has_unique_object_representations_v<Launch>);
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(launches.data()), launches.size_bytes()});
}

}  // namespace

bool GraphCache::run(std::span<const Launch> launches, const std::function<void()>& launch_each) {
  if (captured_launches_ + entries_.size() > kMostLaunches) clear();
  const auto [found, is_new] = entries_.try_emplace(hash_of(launches));
  if (is_new || launches.size() < kFewestLaunches) {
    launch_each();
    return false;
  }
  Entry& entry = found->second;
  if (!std::ranges::equal(entry.launches, launches)) {
    entry = {{launches.begin(), launches.end()}, capture(launch_each)};
    captured_launches_ += launches.size();
  }
  queue_.check(queue_.driver().launch_graph(entry.graph.get(), queue_.stream()));
  return true;
}

void GraphCache::clear() {
  if (entries_.empty()) return;
  queue_.drain();
  entries_.clear();
  captured_launches_ = 0;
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
