#include "backend/ref/attention.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "ops/numerics.h"

namespace octavo::ref {
namespace {

Row softmax_average(const std::vector<double>& scores, const std::vector<const Row*>& values) {
  const double largest = std::ranges::max(scores);
  std::vector<double> sums(values.front()->size());
  double total = 0;
  for (size_t key = 0; key < scores.size(); ++key) {
    const double weight = std::exp(scores[key] - largest);
    total += weight;
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * (*values[key])[i];
  }
  Row average(sums.size());
  for (size_t i = 0; i < sums.size(); ++i) average[i] = static_cast<float>(sums[i] / total);
  return average;
}

}  // namespace

Row Attention::in_cache_basis(Row head) const {
  const int size = round_up(static_cast<int>(head.size()), kHeadAlignment);
  head.resize(size);
  return cache_dtype_ == DType::kInt8 ? rotated(head, head_rotation_width(size)) : head;
}

Row Attention::apply(const Batch& batch, int row, const AttentionSpec& layer, const Row& angles,
                     const Row& qkv, const std::vector<bool>& chosen) {
  const auto head_at = [&](int start) {
    return Row(qkv.begin() + start, qkv.begin() + start + layer.head_dim);
  };
  const auto entry_at = [&](int position, int kv_head) -> Entry& {
    const bool windowed = layer.window > 0;
    const PageId page = batch.page_at(batch.span_at(row), position, windowed);
    return cache_[{windowed, page, position % kPageTokens, layer.cache_layer, kv_head}];
  };
  const int position = batch.positions[row];

  for (int kv_head = 0; kv_head < layer.kv_heads && layer.stores(); ++kv_head) {
    const auto cached = [&](const Row& head, const std::vector<float>& scales) {
      return rounded(in_cache_basis(head), cache_dtype_,
                     scales.empty() ? std::nullopt : std::optional(scales[kv_head]));
    };
    const Row key = turned(normalized(head_at(layer.key_at(kv_head)), layer.key_norm), angles);
    entry_at(position, kv_head) = {
        .key = cached(key, layer.key_scales),
        .value = cached(normalized(head_at(layer.value_at(kv_head)), layer.value_norm),
                        layer.value_scales)};
  }

  Row out;
  for (int head = 0; head < layer.heads; ++head) {
    const Row query =
        in_cache_basis(turned(normalized(head_at(layer.query_at(head)), layer.query_norm), angles));
    std::vector<double> scores;
    std::vector<const Row*> values;
    for (int key = layer.first_visible(position); key <= position; ++key) {
      const size_t block = layer.key_choice ? key / layer.key_choice->block_tokens : chosen.size();
      if (block < chosen.size() && !chosen[block]) continue;
      const Entry& entry = entry_at(key, head / (layer.heads / layer.kv_heads));
      OCTAVO_CHECK(!entry.key.empty());
      scores.push_back(layer.query_factor(position) * dot(query, entry.key) /
                       std::sqrt(layer.head_dim));
      values.push_back(&entry.value);
    }
    const Row average = in_cache_basis(softmax_average(scores, values));
    for (int i = 0; i < layer.head_dim; ++i) {
      const double gate = layer.gated ? sigmoid(qkv[layer.gate_at(head) + i]) : 1;
      out.push_back(static_cast<float>(average[i] * gate));
    }
  }
  return out;
}

}  // namespace octavo::ref
