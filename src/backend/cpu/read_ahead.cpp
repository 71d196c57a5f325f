#include "backend/cpu/read_ahead.h"

#include <algorithm>

namespace octavo::cpu {

int ReadAhead::add(const std::byte* weights, size_t group_bytes, int groups) {
  layers_.push_back({weights, group_bytes, groups});
  return static_cast<int>(layers_.size()) - 1;
}

void ReadAhead::expect_layer_after(int number) {
  expected_.store(&layers_[(number + 1) % layers_.size()], std::memory_order_release);
}

bool ReadAhead::go_on(int thread) {
  // All streams together fill half of the smallest second-level cache.
  constexpr size_t kMostStreamBytes = 64 << 10;
  constexpr size_t kPieceBytes = 256;
  const Layer* layer = expected_.load(std::memory_order_acquire);
  Progress& own = progress_[thread];
  if (own.layer != layer) own = {layer, 0};
  if (layer == nullptr || own.bytes >= kMostStreamBytes) return false;

  const StreamPlan plan = {layer->groups, static_cast<int>(progress_.size())};
  const size_t stream_bytes = layer->group_bytes * plan.run_length();
  if (own.bytes >= stream_bytes) return false;
  const std::byte* start = layer->weights + layer->group_bytes * plan.share_start(thread);
  for (const size_t end = own.bytes + kPieceBytes; own.bytes < end; own.bytes += 64) {
    for (size_t stream = 0; stream < kStreams; ++stream) {
      __builtin_prefetch(start + stream * stream_bytes + own.bytes, 0, 2);
    }
  }
  return true;
}

}  // namespace octavo::cpu
