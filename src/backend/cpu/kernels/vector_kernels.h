// All kernels but those of int8 layers. They are written once in Highway, in the *_inl.h files
// here, and compiled for each instruction set. No pointer needs alignment.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/machine.h"
#include "base/number_formats.h"
#include "ops/row_map.h"

namespace octavo::cpu {

inline constexpr int kTileColumns = 32;

// The float kernels widen FP8 by way of FP16, which leaves each value this much too small.
inline constexpr float kFloat8WideningFactor = 256;

// out[r][c] = sum over i of left[r][i] * right[i][c], for kTileColumns columns.
//
// Order: one chain of fused multiply-adds from i = 0 up, whatever the number of rows.
struct FloatTile {
  const float* left;
  ptrdiff_t left_stride;
  int rows;
  // Laid out as right[i][c], in any format but int8.
  const std::byte* right;
  DType right_dtype;
  int depth;
  // The `right` of a later call, to prefetch.
  const std::byte* upcoming;
  float* out;
  ptrdiff_t out_stride;
  // The chains start from `out` instead of zero.
  bool accumulate;
};

struct SoftmaxPart {
  float max;
  float sum;
};

// out[r][c] = row_scales[r] * sum over i of left[r][i] * right[i][c], for kTileColumns columns. The
// sums are exact.
struct CodeTile {
  const int16_t* left;
  ptrdiff_t left_stride;
  const float* row_scales;
  int rows;
  // The right side, in consecutive pieces that are each laid out as codes[i / 2][c][i % 2]. Their
  // depth is a multiple of 32.
  std::span<const int8_t* const> pieces;
  int piece_depth;
  float* out;
  ptrdiff_t out_stride;
  // To prefetch: from each of these on, a quarter as many bytes as the right side has.
  std::array<const std::byte*, 4> upcoming;
};

// The softmax of some rows of scores over one segment of keys, as the left side of a CodeTile.
struct CodeSoftmax {
  // Rows are `stride` apart here and in `codes`. The scores are overwritten.
  float* scores;
  ptrdiff_t stride;
  // A multiple of kTileColumns.
  int width;
  // How many keys each row sees.
  std::span<const int> visible;
  const float* key_scales;
  const float* value_scales;
  // These three receive what `softmax` and then `quantize_wide` give.
  SoftmaxPart* parts;
  int16_t* codes;
  float* code_scales;
};

// Stands for sums[token][c] * column_scales[c] * token_scales[token].
struct ScaledSums {
  const int32_t* sums;
  const float* column_scales;
  const float* token_scales;
};

// The end of a linear layer, for sums[token][kTileColumns].
struct LinearOutput {
  int tokens;
  // One for each column, or null.
  const float* bias;
  // With one, the output is half as wide: gate(first half) * second half.
  Activation gate;
  bool add_to_out;
  float* out;
  ptrdiff_t out_stride;
  // Null, or for each token null or a row of values to add. The two halves of the tile take theirs
  // from these places in it.
  const float* const* terms = nullptr;
  std::array<int, 2> terms_at{};
};

inline constexpr int kWidestVector = 16;
inline constexpr int kRankMultiple = 8;

// Half of an adapter, in FP16 or FP32, padded with zeros to multiples of the two above.
struct ThinMatrix {
  DType dtype;
  int rank;
  int long_side;
  const std::byte* values;

  // In blocks of kRankMultiple by kWidestVector, in the order in which they are read.
  size_t place_of(size_t thin, size_t along) const {
    return thin / kRankMultiple * kRankMultiple * long_side +
           (along / kWidestVector * kRankMultiple + thin % kRankMultiple) * kWidestVector +
           along % kWidestVector;
  }
};

// One token's coefficients in the delta rule. The scales give its key and query their lengths.
struct DeltaStep {
  float decay;
  float rate;
  float key_scale;
  float query_scale;
  // Of the two as they are given.
  float key_dot_query;
};

// The delta rule for kTileColumns of a head's values, token after token.
//
// Order: each sum over the key is one chain of fused multiply-adds from 0 up.
struct DeltaTile {
  // Laid out as memory[key dimension][column].
  float* memory;
  // The `memory` of a later call, to prefetch.
  const float* upcoming;
  int key_dim;
  std::span<const DeltaStep> steps;
  // These have a row for each token, `stride` apart. Each value is replaced by the result.
  const float* queries;
  const float* keys;
  float* values;
  ptrdiff_t stride;
};

// out = kept * out + scale * activation(in * norm_factor * gains * in_scale) * other
struct ValueMap {
  std::span<const float> in;
  float norm_factor = 1;
  // This and `other` may be null.
  const float* gains = nullptr;
  float in_scale = 1;
  Activation activation = Activation::kNone;
  const float* other = nullptr;
  float scale = 1;
  float* out = nullptr;
  // With 0, `out` is not read.
  float kept = 0;
};

struct Quantized {
  // NaN if a value was not finite.
  float scale;
  int32_t code_sum;
};

struct VectorKernels {
  // These take any size. `out` may be `in`.

  void (*rms_norm)(std::span<const float> in, const float* gains, float epsilon, float* out);
  float (*dot)(std::span<const float> a, const float* b);
  bool (*all_finite)(std::span<const float> values);
  float (*max)(std::span<const float> values);
  // out = exp((in - shift) * factor), where that is at most 1. Returns their sum.
  double (*exp_sum)(std::span<const float> in, float shift, float factor, float* out);
  // The index of the first value above `bound` from `start` on, or the size.
  size_t (*find_above)(std::span<const float> values, size_t start, float bound);
  int (*count_above)(std::span<const float> values, float bound);
  void (*scale)(std::span<const float> in, float factor, float* out);
  // Turns values i and i + n of `in` by the angles, which are n cosines and then n sines, and
  // multiplies all values by `factor`.
  void (*rope)(std::span<const float> in, std::span<const float> angles, float factor, float* out);
  // `out` may also be `other`.
  void (*map_values)(const ValueMap& map);
  void (*layer_norm)(std::span<const float> in, const float* gains, const float* biases,
                     float epsilon, float* out);
  void (*exact_gelu)(std::span<const float> in, float* out);

  // These take a multiple of kTileColumns values.

  // Multiplies each block of `width`, a power of two from 32 up, by a normalised Hadamard matrix.
  void (*rotate)(std::span<float> values, int width);
  // Applies rms_norm if there are gains, fills up with zeros, and rotates blocks of 64. `upcoming`
  // is the input of a later call, to prefetch.
  void (*normalize_and_rotate)(std::span<const float> in, const float* gains, float epsilon,
                               const float* upcoming, std::span<float> out);
  // To -127..127, with one scale.
  Quantized (*quantize)(std::span<const float> values, int8_t* codes);
  // To as many of 16 bits as a CodeTile of this depth can add up. Returns the scale, or NaN.
  float (*quantize_wide)(std::span<const float> values, int16_t* codes);
  // Saturates.
  void (*to_float16)(std::span<const float> values, uint16_t* out);
  // values = values * own_weight + other * other_weight
  void (*blend)(std::span<float> values, float own_weight, const float* other, float other_weight);
  // Turns the first `visible` scores into exp(score * key scale - max) * value scale, and the rest
  // into zero. The sum leaves the value scales out.
  SoftmaxPart (*softmax)(std::span<float> scores, int visible, const float* key_scales,
                         const float* value_scales);
  // out = silu(sum over t of filters[t] * inputs[t]), with the rows of both `stride` apart.
  void (*convolve)(const float* inputs, const float* filters, int taps, ptrdiff_t stride,
                   std::span<float> out);

  // From the long side to the rank, and back.
  void (*project_down)(const ThinMatrix& matrix, const float* in, float* out);
  void (*project_up)(const ThinMatrix& matrix, const float* in, float* out);
  void (*delta_rule)(const DeltaTile& tile);
  void (*multiply)(const FloatTile& tile);
  void (*multiply_codes)(const CodeTile& tile);
  void (*softmax_codes)(const CodeSoftmax& rows);
  // For the first token only.
  void (*dequantize)(const ScaledSums& sums, float* out);
  void (*finish_linear)(const float* sums, const LinearOutput& output);
  void (*finish_int8_linear)(const ScaledSums& sums, const LinearOutput& output);
};

// For Isa::kAmx these are AVX-512's, and multiply_codes_amx stands in for one of them.
const VectorKernels& vector_kernels(Isa isa);
void multiply_codes_amx(const CodeTile& tile);

}  // namespace octavo::cpu
