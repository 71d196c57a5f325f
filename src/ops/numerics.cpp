#include "ops/numerics.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/log.h"
#include "ops/int4_weights.h"

namespace octavo {
namespace {

// Some of Qwen3's key gains are far larger than the rest, and would set the scale of a whole
// cached key. Moving a power of two from key to query leaves every product exactly as it was, if
// both values of a RoPE pair get the same one.
void balance_gains(std::vector<float>& query, std::vector<float>& key, int rotary_dim) {
  const int pairs = rotary_dim / 2;
  for (int i = 0; i < static_cast<int>(key.size()); ++i) {
    if (i >= pairs && i < rotary_dim) continue;
    const int partner = i < pairs ? i + pairs : i;
    const float ratio = std::hypot(key[i], key[partner]) / std::hypot(query[i], query[partner]);
    if (!std::isnormal(ratio)) continue;
    const float factor = std::exp2(std::clamp(std::round(std::log2(ratio) / 2), -4.0F, 8.0F));
    query[i] *= factor;
    key[i] /= factor;
    if (partner == i) continue;
    query[partner] *= factor;
    key[partner] /= factor;
  }
}

AttentionSpec as_stated(AttentionSpec spec) {
  if (spec.key_scales_misplaced && spec.cache_layer == 0) {
    log_warning(
        "The checkpoint's key scales were measured before the key norm, so they clip keys in an "
        "FP8 cache. --numerics checkpoint applies them as vLLM does; without it they are ignored.");
  }
  // As in vLLM, a missing scale is 1.
  spec.key_scales.resize(spec.kv_heads, 1);
  spec.value_scales.resize(spec.kv_heads, 1);
  return spec;
}

}  // namespace

DType Numerics::weight_dtype(const LinearSpec& spec) const {
  const bool stored_in_8_bits = std::ranges::all_of(
      spec.parts, [](const QuantizedTensor& part) { return size_of(part.dtype) == 1; });
  const bool is_head = spec.role == LinearSpec::Role::kHead;
  const bool int8 = mode == Mode::kInt8Everywhere ||
                    (mode == Mode::kInt8WhereStored && (stored_in_8_bits || is_head));
  if (int8 && spec.role == LinearSpec::Role::kLayer &&
      ((int4_experts && spec.is_routed) || Int4Format::keeps(spec.parts))) {
    return DType::kInt4;
  }
  if (int8 && spec.role != LinearSpec::Role::kGate) return DType::kInt8;

  const DType first = spec.parts.front().dtype;
  const bool plain_and_alike = std::ranges::all_of(spec.parts, [&](const QuantizedTensor& part) {
    return part.dtype == first && part.scales.empty() && size_of(part.dtype) > 1;
  });
  if (plain_and_alike && first != DType::kFloat32) return first;
  return narrow_float32_to.value_or(DType::kFloat32);
}

bool Numerics::spares_first_rows(const LinearSpec& spec) const {
  return spec.role == LinearSpec::Role::kLayer && is_integer(weight_dtype(spec));
}

bool Numerics::rescores(const LinearSpec& spec) const {
  return spec.role == LinearSpec::Role::kHead && weight_dtype(spec) == DType::kInt8;
}

std::optional<InputRounding> Numerics::input_rounding(const LinearSpec& spec) const {
  if (mode != Mode::kCheckpoint) return std::nullopt;
  std::optional<InputRounding> shared = spec.parts.front().input_rounding;
  for (const QuantizedTensor& part : spec.parts) {
    std::optional<InputRounding> own = part.input_rounding;
    // As in vLLM, fused layers share their largest static scale.
    if (shared && own && shared->static_scale && own->static_scale) {
      own->static_scale = shared->static_scale = std::max(shared->static_scale, own->static_scale);
    }
    if (own == shared) continue;
    throw_input_error(
        "{} rounds its input unlike the layers that it is fused with, which --numerics checkpoint "
        "cannot simulate. Leave the flag out.",
        part.origin);
  }
  return shared;
}

AttentionSpec Numerics::fitted_to_cache(AttentionSpec spec) const {
  if (mode == Mode::kCheckpoint && kv_cache == DType::kFloat8) return as_stated(std::move(spec));
  if (kv_cache != DType::kFloat8 || spec.key_scales_misplaced) spec.key_scales.clear();
  // A stored scale holds for the keys as the checkpoint makes them, and so do other layers'
  // queries.
  if (spec.query_norm && spec.key_norm && spec.key_scales.empty() &&
      spec.cache_use == AttentionSpec::CacheUse::kOwn) {
    balance_gains(spec.query_norm->gains, spec.key_norm->gains, spec.rotary_dim);
  }
  return spec;
}

}  // namespace octavo
