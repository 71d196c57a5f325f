#pragma once

#include <optional>

#include "backend/cpu/context.h"
#include "ops/numerics.h"

namespace octavo::cpu {

// One head's part of one page. Real value = stored value * its token's scale, in every format.
//
// Keys are [dimension][token] and values are [dimension / 32][token][dimension % 32]. Each is then
// the right side of a FloatTile as it lies, and attention needs no horizontal sums. In int8,
// dimensions of keys and tokens of values lie in pairs, as a CodeTile takes them.
struct HeadPage {
  float* key_scales;
  float* value_scales;
  std::byte* keys;
  std::byte* values;
};

// A page's layers and heads lie together, so that only pages that have been used are resident.
class KvCache {
 public:
  KvCache() = default;
  KvCache(const KvCacheShape& shape, DType dtype, int pages);

  static uint64_t page_bytes(const KvCacheShape& shape, DType dtype);

  DType dtype() const { return dtype_; }
  int padded_head_dim() const { return padded_head_dim_; }
  HeadPage head_page(PageId page, int layer, int kv_head) const {
    const size_t index =
        (static_cast<size_t>(page) * shape_.layers + layer) * shape_.kv_heads + kv_head;
    constexpr size_t kScaleBytes = sizeof(float) * 2 * kPageTokens;
    std::byte* start = memory_.as<std::byte>() + index * head_bytes_;
    auto* scales = reinterpret_cast<float*>(start);
    return {.key_scales = scales,
            .value_scales = scales + kPageTokens,
            .keys = start + kScaleBytes,
            .values = start + (kScaleBytes + head_bytes_) / 2};
  }

  // A token's part of the shape's `row_floats`: `count` of them, from `column` on.
  std::span<float> row(PageId page, int position, int column, int count) const {
    const size_t first = (static_cast<size_t>(page) * shape_.row_floats + column) * kPageTokens;
    return {rows_.as<float>() + first + position % kPageTokens * count, static_cast<size_t>(count)};
  }

  // The lines that storing this token will change.
  void prefetch_token(const HeadPage& page, int token) const;

  // These take a padded head. `fp8_scale` replaces the token's own scale in an FP8 cache.
  void store_key(const VectorKernels& vectors, std::span<const float> key, const HeadPage& page,
                 int token, std::optional<float> fp8_scale) const;
  void store_value(const VectorKernels& vectors, std::span<const float> value, const HeadPage& page,
                   int token, std::optional<float> fp8_scale) const;

 private:
  KvCacheShape shape_;
  DType dtype_ = DType::kFloat16;
  int padded_head_dim_ = 0;
  size_t head_bytes_ = 0;
  MemoryBlock memory_;
  MemoryBlock rows_;
};

}  // namespace octavo::cpu
