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

// A dynamic input scale is the largest magnitude over this. Quark and compressed-tensors spread
// it over the whole int8 range, so -128 occurs.
constexpr float dynamic_input_range(DType dtype) {
  return dtype == DType::kInt8 ? 127.5F : kFloat8Max;
}

// In which formats a back end keeps weights and the KV cache. Models know nothing of it.
struct Numerics {
  enum class Mode {
    // 8-bit and 4-bit matrices are widened, and all arithmetic is FP32.
    kFloat,
    // 8-bit matrices and the head run in int8. Those of 4 bits, and layers that were left out,
    // stay as they are.
    kInt8WhereStored,
    kInt8Everywhere,
    // As kFloat, but inputs are rounded, and an FP8 cache is scaled, as the checkpoint states.
    kCheckpoint,
  };

  Mode mode = Mode::kFloat;
  // What FP32 matrices are rounded to, if anything.
  std::optional<DType> narrow_float32_to;
  // kFloat32, kFloat16, kFloat8 or kInt8.
  DType kv_cache = DType::kFloat16;
  // If set, only this many of a layer's routed experts are in memory, and the others are read from
  // their file when a token chooses them. The results are the same.
  std::optional<int> resident_experts;
  // With kInt8Everywhere.
  bool int4_experts = false;

  // kInt8 and kInt4 also mean int8 activations. With any other, activations are FP32.
  DType weight_dtype(const LinearSpec& spec) const;
  // The CPU keeps adapters in it.
  DType adapter_dtype(const LinearSpec& spec) const {
    return is_integer(weight_dtype(spec)) ? DType::kFloat16 : DType::kFloat32;
  }
  bool rescores(const LinearSpec& spec) const;
  // Whether the input of a sequence's first token stays unrounded, or as good as. Many trained
  // models raise its hidden state a hundredfold in early layers and cancel that in the last ones,
  // where the rounding errors of both would outweigh what is left.
  bool spares_first_rows(const LinearSpec& spec) const;
  // What happens to the normalised input before an FP32 product. Throws an InputError if the
  // parts disagree.
  std::optional<InputRounding> input_rounding(const LinearSpec& spec) const;
  // The same function, in the form that loses least in this cache, or that the checkpoint states.
  AttentionSpec fitted_to_cache(AttentionSpec spec) const;
};

}  // namespace octavo
