#pragma once

#include <vector>

#include "backend/cpu/context.h"

namespace octavo::cpu {

// Attention without a mask or a cache, in FP32. A query's softmax takes all its sequence's keys at
// once, and its values are added first to last.
class OpenAttention {
 public:
  OpenAttention(const Context& context, int heads, int head_dim);

  // For sequences of these lengths, one after another.
  void start(std::span<const int> lengths);
  // `qkv` is all queries, keys and values of that row, and is overwritten. `angles` may be empty.
  void store(int row, std::span<float> qkv, std::span<const float> angles) const;
  // After every row is stored.
  void attend() const;
  const float* result(int row) const { return queries_.data(row); }

 private:
  struct Sequence {
    int first_row;
    int length;
    // Among the tiles of keys, and those of values. A sequence's lie head after head.
    ptrdiff_t first_tile;

    int tiles() const { return divide_up(length, kTileColumns); }
  };
  struct Task {
    const Sequence* sequence;
    int head;
    int first_query;
  };

  // Tiles laid out as [dimension][key].
  float* keys_of(const Sequence& sequence, int head) const;
  // For each kTileColumns dimensions, [key][dimension].
  float* values_of(const Sequence& sequence, int head) const;
  void run(const Task& task, int thread) const;

  const Context& context_;
  int heads_;
  int head_dim_;
  int padded_dim_;
  std::vector<Sequence> sequences_;
  std::vector<Task> tasks_;
  // The results replace them.
  Rows<float> queries_;
  MemoryBlock keys_;
  MemoryBlock values_;
  std::vector<float> score_scales_;
  std::vector<float> ones_;
  // One row for each thread.
  Rows<float> scores_;
};

}  // namespace octavo::cpu
