#include "backend/cpu/kv_cache.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

namespace octavo::cpu {
namespace {

static_assert(kPageTokens == kTileColumns && kHeadAlignment == kTileColumns);

// How many steps of a sum lie side by side.
template <class Code>
constexpr int kTogether = std::is_same_v<Code, int8_t> ? 2 : 1;

size_t head_page_bytes(int padded_head_dim, DType dtype) {
  return (sizeof(float) + padded_head_dim * size_of(dtype)) * 2 * kPageTokens;
}

float encode_float8(std::span<const float> head, std::optional<float> fixed_scale, uint8_t* out) {
  float largest = 0;
  for (const float value : head) largest = std::max(largest, std::abs(value));
  const float scale = fixed_scale.value_or(largest / kFloat8Max);
  for (const float value : head) *out++ = scale > 0 ? to_float8(value / scale) : 0;
  return scale * kFloat8WideningFactor;
}

// Calls place(pointer to the head in the cache's format), and returns the scale. A head that is
// not finite is stored as zeros with a scale of NaN: saturation would hide it, and a stored NaN
// would reach the earlier tokens of its chunk, which give it a weight of zero.
template <class Place>
float encode(const VectorKernels& vectors, std::span<const float> head, DType dtype,
             std::optional<float> fp8_scale, const Place& place) {
  if (dtype == DType::kInt8) {
    int8_t codes[kMaxHeadDim];
    const float scale = vectors.quantize(head, codes).scale;
    place(codes);
    return scale;
  }
  if (!vectors.all_finite(head)) {
    static constexpr float kZeros[kMaxHeadDim] = {};
    encode(vectors, {kZeros, head.size()}, dtype, fp8_scale, place);
    return std::nanf("");
  }
  float scale = 1;
  if (dtype == DType::kFloat8) {
    uint8_t codes[kMaxHeadDim];
    scale = encode_float8(head, fp8_scale, codes);
    place(codes);
  } else if (dtype == DType::kFloat16) {
    uint16_t halves[kMaxHeadDim];
    vectors.to_float16(head, halves);
    place(halves);
  } else {
    place(head.data());
  }
  return scale;
}

}  // namespace

KvCache::KvCache(const KvCacheShape& shape, DType dtype, int pages)
    : shape_(shape),
      dtype_(dtype),
      padded_head_dim_(round_up(shape.head_dim, kHeadAlignment)),
      head_bytes_(head_page_bytes(padded_head_dim_, dtype)),
      memory_(head_bytes_ * shape.layers * shape.kv_heads * pages, MemoryBlock::Pages::kHuge),
      rows_(sizeof(float) * kPageTokens * shape.row_floats * pages) {
  OCTAVO_CHECK(padded_head_dim_ <= kMaxHeadDim && dtype != DType::kBFloat16);
}

uint64_t KvCache::page_bytes(const KvCacheShape& shape, DType dtype) {
  return head_page_bytes(round_up(shape.head_dim, kHeadAlignment), dtype) * shape.layers *
             shape.kv_heads +
         sizeof(float) * kPageTokens * shape.row_floats;
}

void KvCache::prefetch_token(const HeadPage& page, int token) const {
  const int together = dtype_ == DType::kInt8 ? kTogether<int8_t> : 1;
  const size_t value_bytes = size_of(dtype_);
  __builtin_prefetch(page.key_scales + token, 0, 2);
  __builtin_prefetch(page.value_scales + token, 0, 2);
  for (int i = 0; i < padded_head_dim_; i += together) {
    __builtin_prefetch(page.keys + value_bytes * (i * kPageTokens + token * together), 0, 2);
  }
  for (int i = 0; i < padded_head_dim_; i += kTileColumns) {
    __builtin_prefetch(page.values + value_bytes * (i * kPageTokens + token * kTileColumns), 0, 2);
  }
}

void KvCache::store_key(const VectorKernels& vectors, std::span<const float> key,
                        const HeadPage& page, int token, std::optional<float> fp8_scale) const {
  page.key_scales[token] =
      encode(vectors, key, dtype_, fp8_scale, [&]<class Code>(const Code* head) {
        constexpr size_t kUnitBytes = kTogether<Code> * sizeof(Code);
        std::byte* out = page.keys + token * kUnitBytes;
        for (size_t i = 0, size = key.size(); i < size; i += kTogether<Code>) {
          std::memcpy(out + i * kPageTokens * sizeof(Code), head + i, kUnitBytes);
        }
      });
}

void KvCache::store_value(const VectorKernels& vectors, std::span<const float> value,
                          const HeadPage& page, int token, std::optional<float> fp8_scale) const {
  page.value_scales[token] =
      encode(vectors, value, dtype_, fp8_scale, [&]<class Code>(const Code* head) {
        const int within = token % kTogether<Code>;
        Code* out = reinterpret_cast<Code*>(page.values) + (token - within) * kTileColumns + within;
        for (size_t i = 0, size = value.size(); i < size; i += kTileColumns) {
          for (int c = 0; c < kTileColumns; ++c)
            out[i * kPageTokens + c * kTogether<Code>] = head[i + c];
        }
      });
}

}  // namespace octavo::cpu
