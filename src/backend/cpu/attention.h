#pragma once

#include <atomic>
#include <vector>

#include "backend/cpu/context.h"
#include "backend/cpu/key_choice.h"
#include "backend/cpu/kv_cache.h"

namespace octavo::cpu {

// Paged attention, and its working memory.
//
// Order: keys are taken in segments that are fixed by absolute position. Each gives a maximum, a
// sum and weighted values, and these are merged first to last. Whether one thread walks a query's
// segments or several share them, the arithmetic is the same. A key that a query may not see
// adds an exact zero, so it makes no difference whether it is read.
class AttentionOp {
 public:
  explicit AttentionOp(const Context& context)
      : context_(context), segments_left_(kLevelJobs * context.pool.threads()) {}

  // Makes room for this many rows, and for this layer's heads.
  void reserve_rows(int rows);
  void reserve_for(const AttentionSpec& layer);

  // Stores the keys and values, and keeps the queries for `attend`.
  void store(const Batch& batch, const AttentionSpec& layer, const HostActivations& angles,
             const HostActivations& qkv, const KvCache& cache);
  // `choice` is read only for a layer that has one.
  void attend(const Batch& batch, const AttentionSpec& layer, const KvCache& cache,
              const KeyChoice& choice, HostActivations& out);
  // For a gated layer, after `attend`.
  void apply_gates(const AttentionSpec& layer, const HostActivations& qkv,
                   const HostActivations& out) const;

 private:
  // This many heads and tiles for each thread keep the threads level by themselves.
  static constexpr int kLevelJobs = 8;

  // A task of `store` keeps to one KV head and this many neighbouring tokens, since their keys
  // share cache lines.
  static constexpr int kStoredRows = 16;

  // Consecutive tokens of one span, whose queries for one KV head share each read of the cache.
  struct Tile {
    int first_row;
    int tokens;
  };
  class TileWork;

  void reserve();
  // The place, among the queries, of this row's first one for this KV head.
  ptrdiff_t query_index(const AttentionSpec& layer, int kv_head, int row) const;
  // One token's queries, key and value for a KV head, with norms and RoPE, each padded.
  void prepare_heads(const AttentionSpec& layer, std::span<const float> angles,
                     std::span<const float> qkv, int position, int kv_head, float* out) const;
  void store_query(std::span<const float> query, ptrdiff_t index, DType cache) const;
  void make_tiles(const Batch& batch, int tokens_per_tile);

  const Context& context_;
  int max_rows_ = 0;
  int max_query_width_ = 0;
  int max_tile_queries_ = 0;
  int max_head_dim_ = 0;

  // [KV head][row][head in its group][padded dimension], scaled for the softmax. For an int8 cache
  // they are 16-bit codes, and each has a scale.
  MemoryBlock queries_;
  MemoryBlock query_scales_;
  int batch_rows_ = 0;
  std::vector<Tile> tiles_;
  // One row for each thread.
  Rows<float> heads_;
  Rows<float> scores_;
  Rows<int16_t> weight_codes_;
  Rows<float> weight_scales_;
  Rows<int> visible_keys_;
  Rows<float> merged_;
  Rows<float> segment_;
  // The segments' results, when threads share the keys of a query.
  MemoryBlock shared_segments_;
  std::vector<std::atomic<int>> segments_left_;
};

}  // namespace octavo::cpu
