#include "checkpoint/quantization_config.h"

#include <fmt/core.h>

#include <algorithm>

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
  std::string method = settings.text("quant_method").value_or("");
  std::ranges::transform(method, method.begin(), [](unsigned char c) { return std::tolower(c); });
  if (method == "quark") return read_quark(settings);
  if (method == "compressed-tensors" || method == "compressed_tensors") {
    return read_compressed_tensors(settings);
  }
  if (method == "fp8") return read_fp8(settings);
  if (method == "modelopt" || (method.empty() && settings.has("quant_algo"))) {
    return read_modelopt(settings);
  }
  if (method == "awq") refuse_scheme(settings, "quant_method", "AWQ");
  if (method == "gptq") refuse_scheme(settings, "quant_method", "GPTQ");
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
  std::string_view activations = "unquantized";
  if (scheme.activations == Activations::kStatic) activations = "static";
  if (scheme.activations == Activations::kDynamic) activations = "dynamic";
  return fmt::format("{} weights {}, {} activations", scheme.dtype == DType::kInt8 ? "INT8" : "FP8",
                     granularity, activations);
}

QuantizationConfig summarize(const Recipe& recipe) {
  QuantizationConfig config{.fp8_kv_cache = recipe.fp8_kv_cache};
  if (!recipe.schemes.empty()) {
    config.dialect = recipe.dialect;
    config.weight_dtype = recipe.schemes.front().dtype;
  }
  for (const LayerScheme& scheme : recipe.schemes) {
    if (scheme.block) {
      config.block_rows = scheme.block->rows;
      config.block_columns = scheme.block->columns;
    }
    config.description += (config.description.empty() ? "" : "; ") + describe(scheme);
  }
  if (recipe.schemes.empty()) config.description = "unquantized weights";
  if (recipe.fp8_kv_cache) config.description += ", FP8 KV cache";
  return config;
}

}  // namespace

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
    case Dialect::kNone:
      break;
  }
  return "none";
}

QuantizationConfig read_quantization_config(ModelSource& source) {
  if (const auto settings = find_in_model_config(Settings::read(source.require("config.json")))) {
    return summarize(read_recipe(*settings));
  }
  if (const auto path = source.find("hf_quant_config.json")) {
    return summarize(read_modelopt(Settings::read(*path)));
  }
  return summarize({});
}

}  // namespace octavo
