#include "loader/numerics_choice.h"

#include <algorithm>

#include "base/log.h"

namespace octavo {
namespace {

bool quantizes_at_load(std::string_view flag) { return flag == "int8" || flag == "int4-experts"; }

void check_quantization_flag(const std::string& flag, const ModelReport& model) {
  const std::string_view stored = name_of(model.quantization.dialect);
  if (flag == "int4-experts" && model.architecture.experts().count == 0) {
    throw_input_error(
        "--quantization int4-experts: {} has no experts. Use --quantization int8, or write a "
        "smaller "
        "checkpoint with `octavo quantize --max-size`.",
        model.architecture.path.string());
  }
  if (flag.empty() || quantizes_at_load(flag) || flag == stored) return;
  if (model.quantization.dialect == Dialect::kNone) {
    throw_input_error(
        "--quantization {} does not match {}, which is not quantized. Use --quantization int8 to "
        "quantize it while it loads.",
        flag, model.architecture.path.string());
  }
  throw_input_error("--quantization {} does not match {}, which says '{}'. Leave the flag out.",
                    flag, model.architecture.path.string(), stored);
}

Numerics checkpoint_numerics(const NumericsOptions& options, const ModelReport& model) {
  if (quantizes_at_load(options.quantization) ||
      options.dtype.value_or(DType::kFloat32) != DType::kFloat32) {
    throw_input_error(
        "--numerics checkpoint simulates the checkpoint's own arithmetic in FP32, so it excludes "
        "--quantization int8 and a 16-bit --dtype.");
  }
  check_simulation(model.quantization, model.architecture.path.string());
  const DType stated_cache = model.quantization.fp8_kv_cache ? DType::kFloat8 : DType::kFloat32;
  return {.mode = Numerics::Mode::kCheckpoint,
          .kv_cache = options.kv_cache_dtype.value_or(stated_cache)};
}

}  // namespace

Numerics choose_numerics(const NumericsOptions& options, const ModelReport& model) {
  check_quantization_flag(options.quantization, model);
  if (options.checkpoint_numerics) return checkpoint_numerics(options, model);
  const bool float32 = options.dtype == DType::kFloat32;
  Numerics numerics;
  if (quantizes_at_load(options.quantization)) {
    if (float32) {
      throw_input_error("--dtype float32 computes in FP32, so it excludes --quantization {}.",
                        options.quantization);
    }
    if (std::ranges::count(model.quantization.schemes, DType::kInt4, &LayerScheme::dtype) > 0)
      log_info("--quantization {}: what is stored in 4 bits stays so.", options.quantization);
    numerics.mode = Numerics::Mode::kInt8Everywhere;
    numerics.int4_experts = options.quantization == "int4-experts";
  } else if (model.quantization.dialect != Dialect::kNone && !float32) {
    numerics.mode = Numerics::Mode::kInt8WhereStored;
  }

  if (options.dtype && !float32) {
    numerics.narrow_float32_to = options.dtype;
    if (model.architecture.dtype != DType::kFloat32 && model.architecture.dtype != options.dtype) {
      log_info("--dtype {}: weights stored as {} stay so, and floats are added up in FP32.",
               name_of(*options.dtype), name_of(model.architecture.dtype));
    }
  }
  const DType float_cache = float32 ? DType::kFloat32 : DType::kFloat16;
  numerics.kv_cache = options.kv_cache_dtype.value_or(
      numerics.mode == Numerics::Mode::kFloat ? float_cache : DType::kInt8);
  return numerics;
}

}  // namespace octavo
