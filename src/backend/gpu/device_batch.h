#pragma once

#include <array>
#include <vector>

#include "backend/gpu/queue.h"
#include "ops/batch.h"

namespace octavo::gpu {

// A step's batch on the device, as kernels/layout.h describes it, with attention's plan of work.
class DeviceBatch {
 public:
  // The tiles of one launch of `attend`.
  struct Tiles {
    int at = 0;
    int count = 0;
    int most_rows = 0;
    // 0 if they are not split. A power of two, so that it seldom changes from step to step.
    int segments = 0;
  };

  explicit DeviceBatch(Queue& queue) : input_(queue) {}

  // Every operation of a step gets the batch, and only the first uploads it.
  void set(const Batch& batch);

  const Buffer* buffer() const { return input_.buffer(); }
  int spans_at() const { return spans_at_; }
  const std::array<Tiles, 2>& tiles() const { return tiles_; }
  int partials() const { return partials_; }

 private:
  void plan_attention(const Batch& batch);
  void add_tiles(const Span& span, bool split);
  void write_words(const Batch& batch);

  StepInput input_;
  Batch uploaded_;
  std::vector<BatchRow> rows_;
  // These two have the split tiles first.
  std::array<std::vector<QueryTile>, 2> tile_lists_;
  std::array<Tiles, 2> tiles_;
  std::vector<int32_t> words_;
  int spans_at_ = 0;
  int partials_ = 0;
};

}  // namespace octavo::gpu
