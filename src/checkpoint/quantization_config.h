#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/quantized_tensor.h"

namespace octavo {

class ModelSource;

enum class Dialect { kNone, kQuark, kCompressedTensors, kFp8, kModelOpt, kAwq, kGptq };

// How some of a model's linear layers round their inputs.
struct InputScheme {
  enum class Scale { kNone, kStatic, kDynamic, kDynamicPerBatch };

  Scale scale = Scale::kNone;
  DType dtype = DType::kFloat8;
  // How many of a token's inputs share a dynamic scale, or 0 for all.
  int group_columns = 0;
  // If not empty, what checkpoint numerics cannot follow, such as "asymmetric activations".
  std::string_view unsupported;

  bool operator==(const InputScheme&) const = default;
};

struct BlockSize {
  int rows = 0;
  int columns = 0;

  bool operator==(const BlockSize&) const = default;
};

// How some of a model's linear layers are quantized. Scales are per tensor unless a field says
// otherwise.
struct LayerScheme {
  DType dtype = DType::kFloat8;
  bool per_channel = false;
  std::optional<BlockSize> block;
  InputScheme inputs;
  // If not 0, this many of a row's weights share a scale.
  int group_columns = 0;
  // Only the writer heeds it.
  bool is_packed = false;

  bool operator==(const LayerScheme&) const = default;
};

// How the dialects that pack codes into words differ, besides the shapes of their tensors.
struct PackingRules {
  bool interleaves = false;
  bool has_signed_codes = false;
  bool zero_points_are_one_less = false;
  // The ones were taken off a whole word at once, so a zero borrowed from its neighbour.
  bool zero_points_borrow = false;
};

// A part of the names of some layers, and their place among the schemes, or -1 for 16 bits.
struct NamedLayers {
  std::string text;
  int scheme = -1;
};

// What a checkpoint says of its own quantization. Each tensor's stored dtype has the last word.
struct QuantizationConfig {
  Dialect dialect = Dialect::kNone;
  // kFloat8, kInt8 or kInt4; empty for Dialect::kNone.
  std::optional<DType> weight_dtype;
  // The size of a weight block that shares a scale, or 0 for per-tensor and per-channel scales.
  int block_rows = 0;
  int block_columns = 0;
  bool fp8_kv_cache = false;
  // The key scales were measured after any key norm, though their names are Quark's.
  bool key_scales_cover_cache = false;
  // For people, such as "FP8 weights per tensor, static activations, FP8 KV cache".
  std::string description;
  // Distinct, with the most general first.
  std::vector<LayerScheme> schemes;
  PackingRules packing;
  std::vector<NamedLayers> named_layers;

  // What a layer's tensors will probably show, for planning memory before they are there. Null for
  // 16 bits.
  const LayerScheme* likely_scheme(std::string_view module) const;
  // Its codes are rearranged in memory, so its experts cannot stay in their files.
  bool is_transposed() const {
    return dialect == Dialect::kAwq || dialect == Dialect::kGptq ||
           (dialect == Dialect::kQuark && weight_dtype == DType::kInt4);
  }
  // That of the scheme which fits the tensor's type and scales.
  std::optional<InputRounding> input_rounding_of(const QuantizedTensor& tensor) const;
};

// Throws an InputError that starts with `origin` if checkpoint numerics cannot follow the config,
// and warns where they differ from it.
void check_simulation(const QuantizationConfig& config, std::string_view origin);

inline constexpr const char* kModelOptFileName = "hf_quant_config.json";

// Ends every message that refuses a kind of weights.
inline constexpr std::string_view kSupportedWeightsAdvice =
    "Use a checkpoint in FP8, in INT8, or in INT4 as GPTQ, AWQ's GEMM or packed compressed-tensors "
    "have it; or the 16-bit model with --quantization int8.";

// As `quant_method` spells it, or "none".
std::string_view name_of(Dialect dialect);

// Throws an InputError that names a scheme which Octavo does not run.
QuantizationConfig read_quantization_config(ModelSource& source);

}  // namespace octavo
