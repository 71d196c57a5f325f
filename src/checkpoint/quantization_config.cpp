#include "checkpoint/quantization_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "checkpoint/dialects/dialects.h"
#include "checkpoint/model_source.h"

namespace octavo {
namespace {

std::optional<Settings> find_in_model_config(const Settings& config) {
  if (config.is_set("quantization_config")) return config.object("quantization_config");
  const std::optional<Settings> text_config = config.object("text_config");
  if (text_config && text_config->is_set("quantization_config")) {
    return text_config->object("quantization_config");
  }
  if (config.is_set("compression_config")) return config.object("compression_config");
  return std::nullopt;
}

Recipe read_recipe(const Settings& settings) {
  const std::string method = lower_case(settings.text("quant_method").value_or(""));
  if (method == "quark") return read_quark(settings);
  if (method == "compressed-tensors" || method == "compressed_tensors") {
    return read_compressed_tensors(settings);
  }
  if (method == "fp8") return read_fp8(settings);
  if (method == "modelopt" || (method.empty() && settings.has("quant_algo"))) {
    return read_modelopt(settings);
  }
  if (method == "awq") return read_awq(settings);
  if (method == "gptq") return read_gptq(settings);
  if (method == "auto-round") return read_auto_round(settings);
  if (method == "mxfp4") refuse_scheme(settings, "quant_method", "4-bit MXFP4");
  // MLX states a width and no method.
  refuse_scheme(settings, method.empty() && settings.has("bits") ? "bits" : "quant_method",
                "That kind of quantization");
}

std::string describe(const LayerScheme& scheme) {
  std::string granularity = scheme.per_channel ? "per channel" : "per tensor";
  if (scheme.block) {
    granularity = fmt::format("in {}x{} blocks", scheme.block->rows, scheme.block->columns);
  }
  if (scheme.group_columns > 0) granularity = fmt::format("in groups of {}", scheme.group_columns);
  std::string_view activations = "dynamic";
  if (scheme.inputs.scale == InputScheme::Scale::kStatic) activations = "static";
  if (scheme.inputs.scale == InputScheme::Scale::kNone) activations = "unquantized";
  return fmt::format("{} weights {}, {} activations",
                     scheme.dtype == DType::kFloat8 ? "FP8"
                     : scheme.dtype == DType::kInt8 ? "INT8"
                                                    : "INT4",
                     granularity, activations);
}

QuantizationConfig summarize(const Recipe& recipe) {
  QuantizationConfig config{.fp8_kv_cache = recipe.fp8_kv_cache,
                            .key_scales_cover_cache = recipe.key_scales_cover_cache,
                            .schemes = recipe.schemes,
                            .packing = recipe.packing,
                            .named_layers = recipe.named_layers};
  if (!recipe.schemes.empty()) {
    config.dialect = recipe.dialect;
    config.weight_dtype = recipe.schemes.front().dtype;
  }
  for (const LayerScheme& scheme : recipe.schemes) {
    if (scheme.block) {
      config.block_rows = scheme.block->rows;
      config.block_columns = scheme.block->columns;
    }
    if (config.description.find(describe(scheme)) != std::string::npos) continue;
    config.description += (config.description.empty() ? "" : "; ") + describe(scheme);
  }
  if (recipe.schemes.empty()) config.description = "unquantized weights";
  if (recipe.fp8_kv_cache) config.description += ", FP8 KV cache";
  return config;
}

// What a layer's tensors show of its scheme. Lists of layer names are not read.
auto signature_of(const LayerScheme& scheme) {
  return std::tuple(scheme.dtype, scheme.per_channel, scheme.block || scheme.group_columns > 0,
                    scheme.inputs.scale == InputScheme::Scale::kStatic);
}

auto signature_of(const QuantizedTensor& tensor) {
  const bool several = tensor.scales.size() > 1;
  const bool per_channel =
      several && tensor.block_rows == 1 && tensor.block_columns >= tensor.columns;
  return std::tuple(tensor.dtype, per_channel, several && !per_channel,
                    tensor.input_scale.has_value());
}

}  // namespace

const LayerScheme* QuantizationConfig::likely_scheme(std::string_view module) const {
  const std::string ended = fmt::format("{}$", module);
  for (const auto& [text, scheme] : named_layers) {
    if (ended.find(text) != std::string::npos) return scheme < 0 ? nullptr : &schemes[scheme];
  }
  return schemes.empty() ? nullptr : &schemes.front();
}

std::optional<InputRounding> QuantizationConfig::input_rounding_of(
    const QuantizedTensor& tensor) const {
  auto scheme = std::ranges::find(schemes, signature_of(tensor),
                                  [](const LayerScheme& each) { return signature_of(each); });
  // A small matrix may be one block, and calibration may never have reached a layer.
  if (scheme == schemes.end()) {
    scheme = std::ranges::find(schemes, tensor.dtype, &LayerScheme::dtype);
  }
  if (scheme == schemes.end() || scheme->inputs.scale == InputScheme::Scale::kNone) {
    return std::nullopt;
  }
  const bool is_static = scheme->inputs.scale == InputScheme::Scale::kStatic;
  return InputRounding{.dtype = scheme->inputs.dtype,
                       .static_scale = is_static ? tensor.input_scale : std::nullopt,
                       .group_columns = scheme->inputs.group_columns};
}

void check_simulation(const QuantizationConfig& config, std::string_view origin) {
  for (const LayerScheme& scheme : config.schemes) {
    std::string_view unsupported = scheme.inputs.unsupported;
    for (const LayerScheme& other : config.schemes) {
      if (signature_of(other) == signature_of(scheme) && other.inputs != scheme.inputs) {
        unsupported = "layers with like weights and unlike activations";
      }
    }
    if (!unsupported.empty()) {
      throw_input_error(
          "{} calls for {}, which --numerics checkpoint cannot simulate. Leave the flag out.",
          origin, unsupported);
    }
    if (scheme.inputs.scale == InputScheme::Scale::kDynamicPerBatch) {
      log_warning(
          "{} calls for one activation scale for a whole batch. Each token gets its own instead, "
          "which loses a little less.",
          origin);
    }
  }
}

std::string_view name_of(Dialect dialect) {
  switch (dialect) {
    case Dialect::kQuark:
      return "quark";
    case Dialect::kCompressedTensors:
      return "compressed-tensors";
    case Dialect::kFp8:
      return "fp8";
    case Dialect::kModelOpt:
      return "modelopt";
    case Dialect::kAwq:
      return "awq";
    case Dialect::kGptq:
      return "gptq";
    case Dialect::kNone:
      break;
  }
  return "none";
}

QuantizationConfig read_quantization_config(ModelSource& source) {
  if (const auto settings = find_in_model_config(source.read_config())) {
    const Recipe recipe = read_recipe(*settings);
    if (recipe.dialect == Dialect::kGptq) {
      if (const auto path = source.find_if_known("quantize_config.json"))
        check_gptq_file(Settings::read(*path), recipe);
    }
    return summarize(recipe);
  }
  // Transformers' caches never say. If the weights turn out to have 8 bits, open_weights insists.
  if (const auto path = source.find_if_known(kModelOptFileName)) {
    return summarize(read_modelopt(Settings::read(*path)));
  }
  return summarize({});
}

}  // namespace octavo
