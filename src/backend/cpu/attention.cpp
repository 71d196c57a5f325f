#include "backend/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

namespace octavo::cpu {
namespace {

constexpr int kSegmentPages = 4;
constexpr int kSegmentKeys = kSegmentPages * kPageTokens;
// Enough to pay for widening a page, and few enough for their scores to stay in the first cache.
constexpr int kTileQueries = 48;
constexpr size_t kSharedSegmentBytes = size_t{16} << 20;

// A tile's result over some keys is each query's weighted values, then each one's SoftmaxPart.
constexpr int result_floats(int queries, int dim) { return round_up(queries * (dim + 2), 16); }

// The keys of one segment, for the queries that see any of them.
struct Segment {
  int first_key;
  int keys;
  int pages;
  int first_query;
  HeadPage page[kSegmentPages];
  HeadPage upcoming[kSegmentPages];
  float* scores;
  alignas(64) float key_scales[kSegmentKeys];
  alignas(64) float value_scales[kSegmentKeys];

  // That far into the keys, and then the values, of each upcoming page.
  std::array<const std::byte*, kSegmentPages> upcoming_from(ptrdiff_t bytes) const {
    return {upcoming[0].keys + bytes, upcoming[1].keys + bytes, upcoming[2].keys + bytes,
            upcoming[3].keys + bytes};
  }

  std::span<float> scores_of(int row) const {
    return std::span(scores + row * kSegmentKeys, pages * kPageTokens);
  }
};

const int8_t* as_codes(const std::byte* bytes) { return reinterpret_cast<const int8_t*>(bytes); }

}  // namespace

// One tile's queries for one KV head.
class AttentionOp::TileWork {
 public:
  TileWork(const AttentionOp& op, const Batch& batch, const AttentionSpec& layer,
           const KvCache& cache, const KeyChoice& choice, Tile tile, int kv_head)
      : op_(op),
        vectors_(op.context_.vectors),
        batch_(batch),
        span_(batch.span_at(tile.first_row)),
        layer_(layer),
        cache_(cache),
        choice_(choice),
        tile_(tile),
        kv_head_(kv_head),
        group_(layer.heads / layer.kv_heads),
        dim_(cache.padded_head_dim()),
        first_position_(batch.positions[tile.first_row]),
        first_key_(layer.first_visible(first_position_) / kPageTokens * kPageTokens),
        keys_(first_position_ + tile.tokens),
        query_index_(op.query_index(layer, kv_head, tile.first_row)) {}

  int segments() const { return divide_up(keys_, kSegmentKeys) - first_key_ / kSegmentKeys; }

  // After its last segment, it prefetches the first one of `next`.
  void attend(int index, const TileWork& next, int thread, float* result) const {
    const int first_key = start_of(index);
    Segment segment;
    segment.first_key = first_key;
    segment.keys = std::min(start_of(index + 1), keys_) - first_key;
    segment.pages = divide_up(segment.keys, kPageTokens);
    segment.first_query = first_query(index);
    segment.scores = op_.scores_.data(thread);

    const bool is_last = index + 1 == segments();
    const TileWork& later = is_last ? next : *this;
    for (int p = 0; p < kSegmentPages; ++p) {
      const int key = (is_last ? next.first_key_ : start_of(index + 1)) + p * kPageTokens;
      segment.upcoming[p] = later.page_at(std::min(key, later.keys_ - 1));
      for (int i = 0; i < 2 * kPageTokens; i += 16)
        __builtin_prefetch(segment.upcoming[p].key_scales + i, 0, 2);
    }
    for (int p = 0; p < segment.pages; ++p) {
      const HeadPage& page = segment.page[p] = page_at(first_key + p * kPageTokens);
      std::memcpy(segment.key_scales + p * kPageTokens, page.key_scales,
                  sizeof(float) * kPageTokens);
      std::memcpy(segment.value_scales + p * kPageTokens, page.value_scales,
                  sizeof(float) * kPageTokens);
    }

    const int rows = queries() - segment.first_query;
    const std::span<int> visible = op_.visible_keys_.row(thread).first(rows);
    for (int row = 0, seen = std::max(0, first_position_ - first_key) + 1; row < rows;
         row += group_, ++seen) {
      std::fill_n(&visible[row], group_, std::min(segment.keys, seen));
    }
    SoftmaxPart* softmax = softmax_in(result) + segment.first_query;
    float* out = result + segment.first_query * dim_;
    if (cache_.dtype() == DType::kInt8) {
      score_codes(segment);
      hide_keys(segment, visible);
      weigh_codes(segment, visible, thread, softmax, out);
    } else {
      score_floats(segment);
      hide_keys(segment, visible);
      for (int row = 0; row < rows; ++row) {
        softmax[row] = vectors_.softmax(segment.scores_of(row), visible[row], segment.key_scales,
                                        segment.value_scales);
      }
      weigh_floats(segment, out);
    }
  }

  void merge(int segment, float* result, float* merged) const {
    for (int query = first_query(segment); query < queries(); ++query) {
      SoftmaxPart& total = softmax_in(merged)[query];
      const SoftmaxPart part = softmax_in(result)[query];
      // The query sees none of these keys.
      if (part.sum == 0) continue;
      // The side with the larger maximum keeps the weight 1.
      const float gap = part.max - total.max;
      const float lesser = std::abs(gap) > 60 ? 0 : std::exp(-std::abs(gap));
      const float total_weight = gap > 0 ? lesser : 1;
      const float part_weight = gap > 0 ? 1 : lesser;
      vectors_.blend(std::span(merged + query * dim_, dim_), total_weight, result + query * dim_,
                     part_weight);
      total = {std::max(total.max, part.max), total.sum * total_weight + part.sum * part_weight};
    }
  }

  void prefetch_outputs(const HostActivations& out) const {
    for (int token = 0; token < tile_.tokens; ++token) {
      for (int i = 0; i < group_ * layer_.head_dim; i += 16)
        __builtin_prefetch(heads_in(out, token) + i, 0, 2);
    }
  }

  void finish(float* merged, const HostActivations& out) const {
    // The rotation is its own inverse.
    if (cache_.dtype() == DType::kInt8)
      vectors_.rotate(std::span(merged, queries() * dim_), head_rotation_width(dim_));
    for (int token = 0, query = 0; token < tile_.tokens; ++token) {
      for (int head = 0; head < group_; ++head, ++query) {
        vectors_.scale(std::span(merged + query * dim_, layer_.head_dim),
                       1 / softmax_in(merged)[query].sum,
                       heads_in(out, token) + head * layer_.head_dim);
      }
    }
  }

 private:
  // Those before a query's window, and those of blocks that it has not chosen.
  void hide_keys(Segment& segment, std::span<int> visible) const {
    if (!layer_.key_choice && layer_.first_visible(keys_ - 1) <= segment.first_key) return;
    // Such a key is all zeros, and its scale would turn a hidden score into NaN.
    std::ranges::replace(std::span(segment.key_scales, segment.keys), 0.0F, 1.0F);
    for (int row = 0; row < std::ssize(visible); row += group_) {
      const int token = (segment.first_query + row) / group_;
      const int position = first_position_ + token;
      const int end = segment.first_key + visible[row];
      int hidden = 0;
      const auto hide = [&](int from, int to) {
        from = std::max(from, segment.first_key);
        const int count = std::max(std::min(to, end) - from, 0);
        hidden += count;
        for (int head = 0; head < group_; ++head) {
          std::fill_n(segment.scores_of(row + head).data() + (from - segment.first_key), count,
                      -std::numeric_limits<float>::infinity());
        }
      };
      hide(0, layer_.first_visible(position));
      if (const auto& choice = layer_.key_choice) {
        const int size = choice->block_tokens;
        const int blocks = std::min(choice->blocks_up_to(position), divide_up(end, size));
        for (int block = segment.first_key / size; block < blocks; ++block) {
          if (!choice_.sees(tile_.first_row + token, block)) hide(block * size, (block + 1) * size);
        }
      }
      if (hidden == visible[row]) std::fill_n(&visible[row], group_, 0);
    }
  }

  void score_floats(const Segment& segment) const {
    for (int p = 0; p < segment.pages; ++p) {
      vectors_.multiply(
          {.left = op_.queries_.as<float>() + (query_index_ + segment.first_query) * dim_,
           .left_stride = dim_,
           .rows = queries() - segment.first_query,
           .right = segment.page[p].keys,
           .right_dtype = cache_.dtype(),
           .depth = dim_,
           .upcoming = segment.page[p].values,
           .out = segment.scores + p * kPageTokens,
           .out_stride = kSegmentKeys,
           .accumulate = false});
    }
  }

  void score_codes(const Segment& segment) const {
    const ptrdiff_t first = query_index_ + segment.first_query;
    for (int p = 0; p < segment.pages; ++p) {
      const int8_t* keys = as_codes(segment.page[p].keys);
      op_.context_.multiply_codes({.left = op_.queries_.as<int16_t>() + first * dim_,
                                   .left_stride = dim_,
                                   .row_scales = op_.query_scales_.as<float>() + first,
                                   .rows = queries() - segment.first_query,
                                   .pieces = {&keys, 1},
                                   .piece_depth = dim_,
                                   .out = segment.scores + p * kPageTokens,
                                   .out_stride = kSegmentKeys,
                                   .upcoming = segment.upcoming_from(p * dim_ * kPageTokens / 4)});
    }
  }

  void weigh_floats(const Segment& segment, float* out) const {
    for (int p = 0; p < segment.pages; ++p) {
      for (int column = 0; column < dim_; column += kTileColumns) {
        const size_t offset = size_of(cache_.dtype()) * column * kPageTokens;
        vectors_.multiply({.left = segment.scores + p * kPageTokens,
                           .left_stride = kSegmentKeys,
                           .rows = queries() - segment.first_query,
                           .right = segment.page[p].values + offset,
                           .right_dtype = cache_.dtype(),
                           .depth = std::min(kPageTokens, segment.keys - p * kPageTokens),
                           .upcoming = segment.upcoming[p].keys + offset,
                           .out = out + column,
                           .out_stride = dim_,
                           .accumulate = p > 0});
      }
    }
  }

  // Codes past the last key meet a weight of zero, and as integers they cannot be NaN.
  void weigh_codes(const Segment& segment, std::span<const int> visible, int thread,
                   SoftmaxPart* softmax, float* out) const {
    int16_t* weights = op_.weight_codes_.data(thread);
    float* scales = op_.weight_scales_.data(thread);
    vectors_.softmax_codes({.scores = segment.scores,
                            .stride = kSegmentKeys,
                            .width = segment.pages * kPageTokens,
                            .visible = visible,
                            .key_scales = segment.key_scales,
                            .value_scales = segment.value_scales,
                            .parts = softmax,
                            .codes = weights,
                            .code_scales = scales});
    for (int column = 0; column < dim_; column += kTileColumns) {
      const int8_t* values[kSegmentPages];
      for (int p = 0; p < segment.pages; ++p)
        values[p] = as_codes(segment.page[p].values) + column * kPageTokens;
      op_.context_.multiply_codes(
          {.left = weights,
           .left_stride = kSegmentKeys,
           .row_scales = scales,
           .rows = static_cast<int>(visible.size()),
           .pieces = std::span(values, segment.pages),
           .piece_depth = kPageTokens,
           .out = out + column,
           .out_stride = dim_,
           .upcoming = segment.upcoming_from((dim_ + column) * segment.pages * kPageTokens / 4)});
    }
  }

  SoftmaxPart* softmax_in(float* result) const {
    return reinterpret_cast<SoftmaxPart*>(result + queries() * dim_);
  }
  float* heads_in(const HostActivations& out, int token) const {
    return out.data(tile_.first_row + token) + kv_head_ * group_ * layer_.head_dim;
  }
  int queries() const { return tile_.tokens * group_; }
  // Segments count from the first that the tile sees, of which only the pages in view are read.
  int start_of(int segment) const {
    return std::max(first_key_, (first_key_ / kSegmentKeys + segment) * kSegmentKeys);
  }
  // Earlier queries see no key of this segment.
  int first_query(int segment) const {
    return std::max(0, start_of(segment) - first_position_) * group_;
  }
  HeadPage page_at(int position) const {
    return cache_.head_page(batch_.page_at(span_, position, layer_.window > 0), layer_.cache_layer,
                            kv_head_);
  }

  const AttentionOp& op_;
  const VectorKernels& vectors_;
  const Batch& batch_;
  const Span& span_;
  const AttentionSpec& layer_;
  const KvCache& cache_;
  const KeyChoice& choice_;
  Tile tile_;
  int kv_head_;
  int group_;
  int dim_;
  int first_position_;
  int first_key_;
  int keys_;
  ptrdiff_t query_index_;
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
  heads_.reserve(context_.pool.threads(), kStoredRows * (layer.heads / layer.kv_heads + 2) * dim);
  reserve();
}

void AttentionOp::reserve() {
  const size_t query_bytes = sizeof(float) * max_rows_ * max_query_width_;
  if (query_bytes > queries_.size_bytes()) {
    queries_ = MemoryBlock(query_bytes);
    query_scales_ = MemoryBlock(query_bytes / kHeadAlignment);
  }
  if (shared_segments_.size_bytes() == 0) shared_segments_ = MemoryBlock(kSharedSegmentBytes);
  tiles_.reserve(max_rows_);
  const int threads = context_.pool.threads();
  scores_.reserve(threads, max_tile_queries_ * kSegmentKeys);
  weight_codes_.reserve(threads, scores_.width());
  weight_scales_.reserve(threads, max_tile_queries_);
  visible_keys_.reserve(threads, max_tile_queries_);
  merged_.reserve(threads, result_floats(max_tile_queries_, max_head_dim_));
  segment_.reserve(threads, merged_.width());
}

ptrdiff_t AttentionOp::query_index(const AttentionSpec& layer, int kv_head, int row) const {
  return (ptrdiff_t{kv_head} * batch_rows_ + row) * (layer.heads / layer.kv_heads);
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
                         const KeyChoice& choice, HostActivations& out) {
  const int threads = context_.pool.threads();
  const int group = layer.heads / layer.kv_heads;
  out.set_rows(batch.rows());
  make_tiles(batch, std::max(1, kTileQueries / group));
  const auto tile_count = static_cast<int>(tiles_.size());
  const int jobs = tile_count * layer.kv_heads;
  const auto job = [&](int index) {
    return TileWork(*this, batch, layer, cache, choice, tiles_[index % tile_count],
                    index / tile_count);
  };

  // With too few heads to keep the threads level, they share the keys of the first ones.
  int segments = 0;
  for (int index = 0; index < tile_count; ++index)
    segments = std::max(segments, job(index).segments());
  const size_t slot_floats = result_floats(
      std::ranges::max(tiles_, {}, &Tile::tokens).tokens * group, cache.padded_head_dim());
  int shared = tile_count == 1 ? jobs % threads : jobs;
  if (jobs >= kLevelJobs * threads ||
      sizeof(float) * slot_floats * shared * segments > kSharedSegmentBytes) {
    shared = 0;
  }
  const auto slot = [&](int index, int segment) {
    return shared_segments_.as<float>() + (index * segments + segment) * slot_floats;
  };
  for (int index = 0; index < shared; ++index) segments_left_[index] = job(index).segments();

  const auto run_whole = [&](int index, int thread) {
    const TileWork work = job(index);
    const TileWork next = job(std::min(index + 1, jobs - 1));
    work.prefetch_outputs(out);
    work.attend(0, next, thread, merged_.data(thread));
    for (int segment = 1; segment < work.segments(); ++segment) {
      work.attend(segment, next, thread, segment_.data(thread));
      work.merge(segment, segment_.data(thread), merged_.data(thread));
    }
    work.finish(merged_.data(thread), out);
  };
  // Whoever ends a job's last segment merges them all.
  const auto run_segment = [&](int index, int segment, int thread) {
    const TileWork work = job(index);
    if (segment >= work.segments()) return;
    work.attend(segment, job(std::min(index + 1, jobs - 1)), thread, slot(index, segment));
    if (segments_left_[index].fetch_sub(1, std::memory_order_acq_rel) > 1) return;
    for (int next = 1; next < work.segments(); ++next) {
      work.merge(next, slot(index, next), slot(index, 0));
    }
    work.finish(slot(index, 0), out);
  };
  if (shared == 0) return context_.pool.for_each(jobs, run_whole);

  // Each thread's run of tasks is its whole jobs, then its segments, which others may take over.
  const int whole_each = (jobs - shared) / threads;
  const int segments_each = divide_up(shared * segments, threads);
  context_.pool.for_each(threads * (whole_each + segments_each), [&](int task, int thread) {
    const auto [run, place] = std::div(task, whole_each + segments_each);
    if (place < whole_each) return run_whole(shared + run * whole_each + place, thread);
    const auto [index, segment] = std::div(run * segments_each + place - whole_each, segments);
    if (index < shared) run_segment(index, segment, thread);
  });
}

void AttentionOp::apply_gates(const AttentionSpec& layer, const HostActivations& qkv,
                              const HostActivations& out) const {
  context_.pool.for_each(out.rows(), [&](int row, int /*thread*/) {
    for (int head = 0; head < layer.heads; ++head) {
      float* result = out.data(row) + head * layer.head_dim;
      context_.vectors.map_values({.in = qkv.row(row).subspan(layer.gate_at(head), layer.head_dim),
                                   .activation = Activation::kSigmoid,
                                   .other = result,
                                   .out = result});
    }
  });
}

}  // namespace octavo::cpu
