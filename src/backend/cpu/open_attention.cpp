#include "backend/cpu/open_attention.h"

#include <algorithm>
#include <cmath>

#include "base/work_watch.h"

namespace octavo::cpu {
namespace {

constexpr int kTaskQueries = 48;

void reserve_floats(MemoryBlock& block, size_t count) {
  if (block.size_bytes() < sizeof(float) * count)
    block = MemoryBlock(sizeof(float) * count, MemoryBlock::Pages::kHuge);
}

}  // namespace

OpenAttention::OpenAttention(const Context& context, int heads, int head_dim)
    : context_(context),
      heads_(heads),
      head_dim_(head_dim),
      padded_dim_(round_up(head_dim, kTileColumns)) {}

void OpenAttention::start(std::span<const int> lengths) {
  sequences_.clear();
  tasks_.clear();
  int rows = 0;
  ptrdiff_t tiles = 0;
  for (const int length : lengths) {
    sequences_.push_back({rows, length, tiles});
    rows += length;
    tiles += ptrdiff_t{heads_} * sequences_.back().tiles();
  }
  for (const Sequence& sequence : sequences_) {
    for (int head = 0; head < heads_; ++head) {
      for (int query = 0; query < sequence.length; query += kTaskQueries)
        tasks_.push_back({&sequence, head, query});
    }
  }
  const int longest = round_up(std::ranges::max(lengths), kTileColumns);
  queries_.reserve(rows, heads_ * head_dim_);
  reserve_floats(keys_, tiles * kTileColumns * head_dim_);
  reserve_floats(values_, tiles * kTileColumns * padded_dim_);
  score_scales_.assign(longest, 1 / std::sqrt(static_cast<float>(head_dim_)));
  ones_.assign(longest, 1);
  scores_.reserve(context_.pool.threads(), kTaskQueries * (longest + kWidestVector));
}

float* OpenAttention::keys_of(const Sequence& sequence, int head) const {
  const ptrdiff_t tile = sequence.first_tile + ptrdiff_t{head} * sequence.tiles();
  return keys_.as<float>() + tile * kTileColumns * head_dim_;
}

float* OpenAttention::values_of(const Sequence& sequence, int head) const {
  const ptrdiff_t tile = sequence.first_tile + ptrdiff_t{head} * sequence.tiles();
  return values_.as<float>() + tile * kTileColumns * padded_dim_;
}

void OpenAttention::store(int row, std::span<float> qkv, std::span<const float> angles) const {
  const Sequence& sequence =
      *std::prev(std::ranges::upper_bound(sequences_, row, {}, &Sequence::first_row));
  const ptrdiff_t position = row - sequence.first_row;
  const int width = heads_ * head_dim_;
  for (int at = 0; !angles.empty() && at < 2 * width; at += head_dim_) {
    context_.vectors.rope(qkv.subspan(at, head_dim_), angles, 1, &qkv[at]);
  }
  std::copy_n(qkv.data(), width, queries_.data(row));
  for (int head = 0; head < heads_; ++head) {
    const float* key = &qkv[width + head * head_dim_];
    const ptrdiff_t lane = position % kTileColumns;
    float* column = keys_of(sequence, head) + (position - lane) * head_dim_ + lane;
    for (ptrdiff_t i = 0; i < head_dim_; ++i) column[i * kTileColumns] = key[i];
    for (ptrdiff_t first = 0; first < head_dim_; first += kTileColumns) {
      std::copy_n(key + width + first, std::min<ptrdiff_t>(kTileColumns, head_dim_ - first),
                  values_of(sequence, head) + (first * sequence.tiles() + position) * kTileColumns);
    }
  }
}

void OpenAttention::attend() const {
  // A loop must end soon, since other models get the cores only between two.
  const size_t slice_keys = size_t{16384} * context_.pool.threads();
  for (size_t first = 0, end = 0; first < tasks_.size(); first = end) {
    check_in();
    for (size_t keys = 0; end < tasks_.size() && keys < slice_keys;)
      keys += tasks_[end++].sequence->length;
    context_.pool.for_each(static_cast<int>(end - first),
                           [&](int task, int thread) { run(tasks_[first + task], thread); });
  }
}

void OpenAttention::run(const Task& task, int thread) const {
  const VectorKernels& vectors = context_.vectors;
  const Sequence& sequence = *task.sequence;
  const int queries = std::min(kTaskQueries, sequence.length - task.first_query);
  const ptrdiff_t padded_keys = ptrdiff_t{sequence.tiles()} * kTileColumns;
  const ptrdiff_t stride = padded_keys + kWidestVector;
  float* const scores = scores_.data(thread);
  float* const own = queries_.data(sequence.first_row + task.first_query) + task.head * head_dim_;
  const auto multiply = [&](const float* left, ptrdiff_t left_stride, const float* right, int depth,
                            float* out, ptrdiff_t out_stride) {
    const auto* bytes = reinterpret_cast<const std::byte*>(right);
    vectors.multiply({left, left_stride, queries, bytes, DType::kFloat32, depth,
                      bytes + sizeof(float) * depth * kTileColumns, out, out_stride, false});
  };
  for (ptrdiff_t key = 0; key < padded_keys; key += kTileColumns) {
    multiply(own, queries_.stride(), keys_of(sequence, task.head) + key * head_dim_, head_dim_,
             scores + key, stride);
  }
  float sums[kTaskQueries];
  for (int query = 0; query < queries; ++query) {
    const std::span<float> row(scores + query * stride, padded_keys);
    sums[query] = vectors.softmax(row, sequence.length, score_scales_.data(), ones_.data()).sum;
  }
  for (int first = 0; first < head_dim_; first += kTileColumns) {
    alignas(64) float weighed[kTaskQueries * kTileColumns];
    multiply(scores, stride, values_of(sequence, task.head) + first * padded_keys, sequence.length,
             weighed, kTileColumns);
    for (ptrdiff_t query = 0; query < queries; ++query) {
      vectors.scale(
          std::span(weighed + query * kTileColumns, std::min(kTileColumns, head_dim_ - first)),
          1 / sums[query], own + query * queries_.stride() + first);
    }
  }
}

}  // namespace octavo::cpu
