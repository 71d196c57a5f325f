// The first half of attention: head norms, RoPE, rotation, and writing to the cache.
#include <algorithm>
#include <cmath>

#include "backend/cpu/attention.h"

namespace octavo::cpu {
namespace {

void apply_rope(std::span<const float> angles, float* __restrict head) {
  const size_t pairs = angles.size() / 2;
  for (size_t i = 0; i < pairs; ++i) {
    const float first = head[i];
    const float second = head[pairs + i];
    head[i] = first * angles[i] - second * angles[pairs + i];
    head[pairs + i] = second * angles[i] + first * angles[pairs + i];
  }
}

std::optional<float> scale_of(const std::vector<float>& scales, int kv_head) {
  return scales.empty() ? std::nullopt : std::optional(scales[kv_head]);
}

}  // namespace

void AttentionOp::store_query(std::span<const float> query, ptrdiff_t index, DType cache) const {
  if (cache != DType::kInt8) {
    std::ranges::copy(query, queries_.as<float>() + index * query.size());
    return;
  }
  query_scales_.as<float>()[index] =
      context_.vectors.quantize_wide(query, queries_.as<int16_t>() + index * query.size());
}

void AttentionOp::store(const Batch& batch, const AttentionSpec& layer,
                        const HostActivations& angles, const HostActivations& qkv,
                        const KvCache& cache) {
  const VectorKernels& vectors = context_.vectors;
  const int group = layer.heads / layer.kv_heads;
  const int padded_dim = cache.padded_head_dim();
  const float query_scale = 1 / std::sqrt(static_cast<float>(layer.head_dim));
  batch_rows_ = batch.rows();

  // A task keeps to one KV head and neighbouring tokens, since their keys share cache lines.
  constexpr int kTaskRows = 8;
  const int tasks_per_head = divide_up(batch.rows(), kTaskRows);
  const auto store_row = [&](int kv_head, int row) {
    const auto prepare = [&](int start, const std::optional<RmsNorm>& norm, bool turn, float* out) {
      const auto in = qkv.row(row).subspan(start, layer.head_dim);
      if (norm) {
        vectors.rms_norm(in, norm->gains.data(), norm->epsilon, out);
      } else {
        std::ranges::copy(in, out);
      }
      std::fill(out + layer.head_dim, out + padded_dim, 0.0F);
      if (turn) apply_rope(angles.row(row), out);
      const std::span<float> padded(out, padded_dim);
      if (cache.dtype() == DType::kInt8) vectors.rotate(padded, head_rotation_width(padded_dim));
      return padded;
    };

    alignas(64) float head[kMaxHeadDim];
    for (int i = 0; i < group; ++i) {
      const auto query = prepare(layer.query_at(kv_head * group + i), layer.query_norm, true, head);
      for (float& value : query) value *= query_scale;
      store_query(query, query_index(layer, kv_head, row) + i, cache.dtype());
    }
    const int position = batch.positions[row];
    const HeadPage page = cache.head_page(
        batch.page_at(batch.spans[batch.span_of_row[row]], position), layer.cache_layer, kv_head);
    cache.store_key(vectors, prepare(layer.key_at(kv_head), layer.key_norm, true, head), page,
                    position % kPageTokens, scale_of(layer.key_scales, kv_head));
    cache.store_value(vectors, prepare(layer.value_at(kv_head), {}, false, head), page,
                      position % kPageTokens, scale_of(layer.value_scales, kv_head));
  };
  context_.pool.for_each(layer.kv_heads * tasks_per_head, [&](int task, int /*thread*/) {
    const int first_row = task % tasks_per_head * kTaskRows;
    for (int row = first_row; row < std::min(first_row + kTaskRows, batch.rows()); ++row) {
      store_row(task / tasks_per_head, row);
    }
  });
}

}  // namespace octavo::cpu
