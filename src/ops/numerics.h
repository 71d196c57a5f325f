#pragma once

#include <optional>

#include "base/number_formats.h"
#include "ops/weights.h"

namespace octavo {

// Before int8 rounding, each block of this many inputs is multiplied by a normalised Hadamard
// matrix, in weights and activations alike. Products stay the same and outliers are spread, so
// one scale for each row and each token is enough.
inline constexpr int kRotationWidth = 64;

// An int8 head computes this many of its largest logits again from the stored rows.
inline constexpr int kRescoredLogits = 32;

// Heads are cached at a multiple of this many values, padded with zeros.
inline constexpr int kHeadAlignment = 32;
inline constexpr int kMaxHeadDim = 1024;

// An int8 cache rotates queries, keys and values in blocks of this size.
constexpr int head_rotation_width(int padded_head_dim) {
  return padded_head_dim & -padded_head_dim;
}

// In which formats a back end keeps weights and the KV cache. Models know nothing of it.
struct Numerics {
  enum class Mode {
    // 8-bit matrices are widened, and all arithmetic is FP32.
    kFloat,
    // 8-bit matrices and the head run in int8. Layers that were left out stay as they are.
    kInt8WhereStored,
    kInt8Everywhere,
  };

  Mode mode = Mode::kFloat;
  // What FP32 matrices are rounded to, if anything.
  std::optional<DType> narrow_float32_to;
  // kFloat32, kFloat16, kFloat8 or kInt8.
  DType kv_cache = DType::kFloat16;

  // kInt8 also means int8 activations. With any other, activations are FP32.
  DType weight_dtype(const LinearSpec& spec) const;
  bool rescores(const LinearSpec& spec) const;
  // The same function, in the form that loses least in this cache.
  AttentionSpec fitted_to_cache(AttentionSpec spec) const;
};

}  // namespace octavo
