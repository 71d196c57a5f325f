// The first half of attention: head norms, RoPE, rotation, and writing to the cache.
#include <algorithm>
#include <cmath>

#include "backend/cpu/attention.h"

namespace octavo::cpu {
namespace {

void prefetch_heads(const AttentionSpec& layer, const float* qkv, int kv_head) {
  const auto prefetch = [&](int start, int end) {
    for (int at = start; at < end; at += 16) __builtin_prefetch(qkv + at, 0, 2);
  };
  const int group = layer.heads / layer.kv_heads;
  prefetch(layer.query_at(kv_head * group), layer.query_at((kv_head + 1) * group));
  if (!layer.stores()) return;
  prefetch(layer.key_at(kv_head), layer.key_at(kv_head + 1));
  prefetch(layer.value_at(kv_head), layer.value_at(kv_head + 1));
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

void AttentionOp::prepare_heads(const AttentionSpec& layer, std::span<const float> angles,
                                std::span<const float> qkv, int position, int kv_head,
                                float* out) const {
  const int group = layer.heads / layer.kv_heads;
  const int padded_dim = round_up(layer.head_dim, kHeadAlignment);
  const auto prepare = [&](int start, const RmsNorm* norm, std::span<const float> turns,
                           float factor) {
    std::span<const float> head = qkv.subspan(start, layer.head_dim);
    if (norm != nullptr) {
      context_.vectors.rms_norm(head, norm->gains.data(), norm->epsilon, out);
      head = {out, head.size()};
    }
    context_.vectors.rope(head, turns, factor, out);
    std::fill(out + layer.head_dim, out + padded_dim, 0.0F);
    out += padded_dim;
  };
  const auto find = [](const std::optional<RmsNorm>& norm) { return norm ? &*norm : nullptr; };
  const float query_scale =
      layer.query_factor(position) / std::sqrt(static_cast<float>(layer.head_dim));
  for (int i = 0; i < group; ++i) {
    prepare(layer.query_at(kv_head * group + i), find(layer.query_norm), angles, query_scale);
  }
  if (!layer.stores()) {
    std::fill_n(out, 2 * padded_dim, 0.0F);
    return;
  }
  prepare(layer.key_at(kv_head), find(layer.key_norm), angles, 1);
  prepare(layer.value_at(kv_head), find(layer.value_norm), {}, 1);
}

// Each stage takes all of a task's heads, so that one head's work need not wait for another's.
void AttentionOp::store(const Batch& batch, const AttentionSpec& layer,
                        const HostActivations& angles, const HostActivations& qkv,
                        const KvCache& cache) {
  const VectorKernels& vectors = context_.vectors;
  const int group = layer.heads / layer.kv_heads;
  const int dim = cache.padded_head_dim();
  const int row_floats = (group + 2) * dim;
  batch_rows_ = batch.rows();

  const auto page_of = [&](int row, int kv_head) {
    const PageId page = batch.page_at(batch.span_at(row), batch.positions[row], layer.window > 0);
    return cache.head_page(page, layer.cache_layer, kv_head);
  };
  // The next task takes the next head of the same tokens, whose rows this thread has probably made.
  const int tasks = layer.kv_heads * divide_up(batch.rows(), kStoredRows);
  context_.pool.for_each(tasks, [&](int task, int thread) {
    const int kv_head = task % layer.kv_heads;
    const int first_row = task / layer.kv_heads * kStoredRows;
    const int rows = std::min(kStoredRows, batch.rows() - first_row);
    const std::span<float> heads = heads_.row(thread).first(rows * row_floats);
    for (int row = first_row; row < first_row + rows; ++row) {
      if (kv_head + 1 < layer.kv_heads) prefetch_heads(layer, qkv.data(row), kv_head + 1);
      if (row == first_row || batch.span_of_row[row] != batch.span_of_row[row - 1]) {
        cache.prefetch_token(page_of(row, kv_head), batch.positions[row] % kPageTokens);
      }
      prepare_heads(layer, angles.row(row), qkv.row(row), batch.positions[row], kv_head,
                    &heads[(row - first_row) * row_floats]);
    }
    if (cache.dtype() == DType::kInt8) vectors.rotate(heads, head_rotation_width(dim));
    for (int row = first_row; row < first_row + rows; ++row) {
      const auto head = [&](int i) {
        return heads.subspan((row - first_row) * row_floats + i * dim, dim);
      };
      for (int i = 0; i < group; ++i) {
        store_query(head(i), query_index(layer, kv_head, row) + i, cache.dtype());
      }
      if (!layer.stores()) continue;
      const HeadPage page = page_of(row, kv_head);
      const int token = batch.positions[row] % kPageTokens;
      cache.store_key(vectors, head(group), page, token, scale_of(layer.key_scales, kv_head));
      cache.store_value(vectors, head(group + 1), page, token,
                        scale_of(layer.value_scales, kv_head));
    }
  });
}

}  // namespace octavo::cpu
