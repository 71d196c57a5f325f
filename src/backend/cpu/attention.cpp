#include "backend/cpu/attention.h"

#include <algorithm>
#include <cmath>

namespace octavo::cpu {
namespace {

constexpr int kSegmentPages = 4;
constexpr int kSegmentKeys = kSegmentPages * kPageTokens;
// Enough to pay for widening a page, and few enough for their scores to stay in the first cache.
constexpr int kTileQueries = 48;
constexpr size_t kSharedSegmentBytes = size_t{16} << 20;

// A query's result over some keys is its weighted values, then their softmax's maximum and sum.
constexpr int kPartExtraFloats = 16;

}  // namespace

// One tile's queries for one KV head.
class AttentionOp::TileWork {
 public:
  TileWork(const AttentionOp& op, const Batch& batch, const AttentionSpec& layer,
           const KvCache& cache, Tile tile, int kv_head)
      : vectors_(op.context_.vectors),
        batch_(batch),
        span_(batch.spans[batch.span_of_row[tile.first_row]]),
        layer_(layer),
        cache_(cache),
        tile_(tile),
        kv_head_(kv_head),
        group_(layer.heads / layer.kv_heads),
        dim_(cache.padded_head_dim()),
        part_floats_(dim_ + kPartExtraFloats),
        first_position_(batch.positions[tile.first_row]),
        keys_(first_position_ + tile.tokens),
        queries_(op.queries(layer, kv_head, tile.first_row)) {}

  int segments() const { return divide_up(keys_, kSegmentKeys); }

  void attend(int segment, float* scores, float* parts) const {
    const int first_key = segment * kSegmentKeys;
    const int keys = std::min(kSegmentKeys, keys_ - first_key);
    const int pages = divide_up(keys, kPageTokens);
    const int first = first_query(segment);
    const int count = queries() - first;

    HeadPage page[kSegmentPages];
    HeadPage upcoming[kSegmentPages];
    alignas(64) float key_scales[kSegmentKeys];
    alignas(64) float value_scales[kSegmentKeys];
    for (int p = 0; p < pages; ++p) {
      page[p] = page_at(first_key + p * kPageTokens);
      upcoming[p] = page_at(std::min(first_key + kSegmentKeys + p * kPageTokens, keys_ - 1));
      for (int i = 0; i < 2 * kPageTokens; i += 16) __builtin_prefetch(upcoming[p].key_scales + i);
      std::copy_n(page[p].key_scales, kPageTokens, key_scales + p * kPageTokens);
      std::copy_n(page[p].value_scales, kPageTokens, value_scales + p * kPageTokens);
    }

    for (int p = 0; p < pages; ++p) {
      vectors_.multiply({.left = queries_ + first * dim_,
                         .left_stride = dim_,
                         .rows = count,
                         .right = page[p].keys,
                         .right_dtype = cache_.dtype(),
                         .depth = dim_,
                         .upcoming = page[p].values,
                         .out = scores + p * kPageTokens,
                         .out_stride = kSegmentKeys,
                         .accumulate = false});
    }
    for (int query = first; query < queries(); ++query) {
      const int visible = std::min(keys, first_position_ + query / group_ + 1 - first_key);
      const auto [max, sum] =
          vectors_.softmax(std::span(scores + (query - first) * kSegmentKeys, pages * kPageTokens),
                           visible, key_scales, value_scales);
      parts[query * part_floats_ + dim_] = max;
      parts[query * part_floats_ + dim_ + 1] = sum;
    }
    for (int p = 0; p < pages; ++p) {
      for (int column = 0; column < dim_; column += kTileColumns) {
        const size_t offset = size_of(cache_.dtype()) * column * kPageTokens;
        vectors_.multiply({.left = scores + p * kPageTokens,
                           .left_stride = kSegmentKeys,
                           .rows = count,
                           .right = page[p].values + offset,
                           .right_dtype = cache_.dtype(),
                           .depth = std::min(kPageTokens, keys - p * kPageTokens),
                           .upcoming = upcoming[p].keys + offset,
                           .out = parts + first * part_floats_ + column,
                           .out_stride = part_floats_,
                           .accumulate = p > 0});
      }
    }
  }

  void merge(int segment, const float* parts, float* merged) const {
    for (int query = first_query(segment); query < queries(); ++query) {
      float* total = merged + query * part_floats_;
      const float* part = parts + query * part_floats_;
      // The side with the larger maximum keeps the weight 1.
      const float gap = part[dim_] - total[dim_];
      const float lesser = std::abs(gap) > 60 ? 0 : std::exp(-std::abs(gap));
      const float total_weight = gap > 0 ? lesser : 1;
      const float part_weight = gap > 0 ? 1 : lesser;
      vectors_.blend(std::span(total, dim_), total_weight, part, part_weight);
      total[dim_] = std::max(total[dim_], part[dim_]);
      total[dim_ + 1] = total[dim_ + 1] * total_weight + part[dim_ + 1] * part_weight;
    }
  }

  void finish(float* merged, const HostActivations& out) const {
    for (int query = 0; query < queries(); ++query) {
      const std::span<float> values(merged + query * part_floats_, dim_);
      const float factor = 1 / merged[query * part_floats_ + dim_ + 1];
      // The rotation is its own inverse.
      if (cache_.dtype() == DType::kInt8) vectors_.rotate(values, head_rotation_width(dim_));
      float* head = out.data(tile_.first_row + query / group_) +
                    (kv_head_ * group_ + query % group_) * layer_.head_dim;
      for (int i = 0; i < layer_.head_dim; ++i) head[i] = values[i] * factor;
    }
  }

 private:
  int queries() const { return tile_.tokens * group_; }
  // Earlier queries see no key of this segment.
  int first_query(int segment) const {
    return std::max(0, segment * kSegmentKeys - first_position_) * group_;
  }
  HeadPage page_at(int position) const {
    return cache_.head_page(batch_.page_at(span_, position), layer_.cache_layer, kv_head_);
  }

  const VectorKernels& vectors_;
  const Batch& batch_;
  const Span& span_;
  const AttentionSpec& layer_;
  const KvCache& cache_;
  Tile tile_;
  int kv_head_;
  int group_;
  int dim_;
  int part_floats_;
  int first_position_;
  int keys_;
  const float* queries_;
};

void AttentionOp::reserve_rows(int rows) {
  max_rows_ = std::max(max_rows_, rows);
  reserve();
}

void AttentionOp::reserve_for(const AttentionSpec& layer) {
  const int dim = round_up(layer.head_dim, kHeadAlignment);
  max_head_dim_ = std::max(max_head_dim_, dim);
  max_query_width_ = std::max(max_query_width_, layer.heads * dim);
  max_tile_queries_ = std::max({max_tile_queries_, kTileQueries, layer.heads / layer.kv_heads});
  reserve();
}

void AttentionOp::reserve() {
  const size_t query_bytes = sizeof(float) * max_rows_ * max_query_width_;
  if (query_bytes > queries_.size_bytes()) queries_ = MemoryBlock(query_bytes);
  if (shared_segments_.size_bytes() == 0) shared_segments_ = MemoryBlock(kSharedSegmentBytes);
  tiles_.reserve(max_rows_);
  const int threads = context_.pool.threads();
  scores_.reserve(threads, max_tile_queries_ * kSegmentKeys);
  merged_.reserve(threads, max_tile_queries_ * (max_head_dim_ + kPartExtraFloats));
  segment_.reserve(threads, merged_.width());
}

float* AttentionOp::queries(const AttentionSpec& layer, int kv_head, int row) const {
  const ptrdiff_t width = layer.heads / layer.kv_heads * round_up(layer.head_dim, kHeadAlignment);
  return queries_.as<float>() + (ptrdiff_t{kv_head} * batch_rows_ + row) * width;
}

void AttentionOp::make_tiles(const Batch& batch, int tokens_per_tile) {
  tiles_.clear();
  for (const Span& span : batch.spans) {
    for (int done = 0; done < span.token_count; done += tokens_per_tile) {
      tiles_.push_back({span.first_row + done, std::min(tokens_per_tile, span.token_count - done)});
    }
  }
}

void AttentionOp::attend(const Batch& batch, const AttentionSpec& layer, const KvCache& cache,
                         HostActivations& out) {
  ThreadPool& pool = context_.pool;
  const int group = layer.heads / layer.kv_heads;
  out.set_rows(batch.rows());
  make_tiles(batch, std::max(1, kTileQueries / group));
  const auto tile_count = static_cast<int>(tiles_.size());
  const int jobs = tile_count * layer.kv_heads;
  const auto job = [&](int index) {
    return TileWork(*this, batch, layer, cache, tiles_[index % tile_count], index / tile_count);
  };

  const int segments = std::ranges::max(batch.positions) / kSegmentKeys + 1;
  const size_t slot_floats =
      static_cast<size_t>(std::ranges::max(tiles_, {}, &Tile::tokens).tokens) * group *
      (cache.padded_head_dim() + kPartExtraFloats);
  const bool balanced =
      jobs >= 8 * pool.threads() || (tile_count == 1 && jobs % pool.threads() == 0);
  if (balanced || sizeof(float) * slot_floats * jobs * segments > kSharedSegmentBytes) {
    return pool.for_each(jobs, [&](int index, int thread) {
      const TileWork work = job(index);
      work.attend(0, scores_.data(thread), merged_.data(thread));
      for (int segment = 1; segment < work.segments(); ++segment) {
        work.attend(segment, scores_.data(thread), segment_.data(thread));
        work.merge(segment, segment_.data(thread), merged_.data(thread));
      }
      work.finish(merged_.data(thread), out);
    });
  }

  // Too few heads to keep the threads level, so they share each head's keys.
  const auto slot = [&](int index, int segment) {
    return shared_segments_.as<float>() + (index * segments + segment) * slot_floats;
  };
  pool.for_each(jobs * segments, [&](int task, int thread) {
    const TileWork work = job(task / segments);
    const int segment = task % segments;
    if (segment >= work.segments()) return;
    work.attend(segment, scores_.data(thread), slot(task / segments, segment));
  });
  pool.for_each(jobs, [&](int index, int /*thread*/) {
    const TileWork work = job(index);
    for (int segment = 1; segment < work.segments(); ++segment) {
      work.merge(segment, slot(index, segment), slot(index, 0));
    }
    work.finish(slot(index, 0), out);
  });
}

void AttentionOp::apply_gates(const AttentionSpec& layer, const HostActivations& qkv,
                              const HostActivations& out) const {
  context_.pool.for_each(out.rows(), [&](int row, int /*thread*/) {
    for (int head = 0; head < layer.heads; ++head) {
      context_.vectors.gate_by_sigmoid(out.row(row).subspan(head * layer.head_dim, layer.head_dim),
                                       qkv.data(row) + layer.gate_at(head));
    }
  });
}

}  // namespace octavo::cpu
