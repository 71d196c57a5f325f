#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/number_formats.h"

namespace octavo {

class ModelSource;

enum class Dialect { kNone, kQuark, kCompressedTensors, kFp8, kModelOpt };

// What a checkpoint says of its own quantization. Each tensor's stored dtype has the last word.
struct QuantizationConfig {
  Dialect dialect = Dialect::kNone;
  // kFloat8 or kInt8; empty for Dialect::kNone.
  std::optional<DType> weight_dtype;
  // The size of a weight block that shares a scale, or 0 for per-tensor and per-channel scales.
  int block_rows = 0;
  int block_columns = 0;
  bool fp8_kv_cache = false;
  // For people, such as "FP8 weights per tensor, static activations, FP8 KV cache".
  std::string description;
};

// Ends every message that refuses a kind of weights.
inline constexpr std::string_view kSupportedWeightsAdvice =
    "Use an FP8 or W8A8 INT8 checkpoint, or the 16-bit model with --quantization int8.";

// As `quant_method` spells it, or "none".
std::string_view name_of(Dialect dialect);

// Throws an InputError that names a scheme which Octavo does not run.
QuantizationConfig read_quantization_config(ModelSource& source);

}  // namespace octavo
