#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "backend/gpu/queue.h"

namespace octavo::gpu {

// The KV pages or the state slots of every layer.
class Pool {
 public:
  Pool() = default;
  // `items_name` is for the error if they do not fit.
  Pool(Queue& queue, int layers, int items, uint64_t item_bytes, std::string_view items_name);

  PoolShape shape() const { return shape_; }
  std::span<const Memory> pieces(int layer) const { return layers_.at(layer); }

 private:
  PoolShape shape_{};
  std::vector<std::array<Memory, kPoolPieces>> layers_;
};

}  // namespace octavo::gpu
