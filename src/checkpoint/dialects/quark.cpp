// AMD Quark, 0.8 and later. A *layer* holds a *spec* for each of its weight, input, output and
// bias.
#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/dialects/dialects.h"

namespace octavo {
namespace {

std::optional<Settings> read_spec(const Settings& layer, std::string_view key) {
  const std::vector<Settings> stages = layer.objects(key);
  if (stages.empty()) return std::nullopt;
  if (stages.size() > 1) refuse_scheme(layer, key, "Quantization in stages");
  if (stages[0].text("scale_format") == "e8m0") {
    refuse_scheme(stages[0], "scale_format", "Microscaling (MXFP4, MXFP8)");
  }
  // From `observer_cls` on, they say how stored values were found, or repeat their types.
  constexpr UnbuiltKey kUnbuilt[] = {{"mx_element_dtype", "Microscaling (MXFP4, MXFP8)"},
                                     {"is_scale_quant", "A quantized scale", "[false]"}};
  check_keys(stages[0],
             "dtype qscheme ch_axis is_dynamic symmetric group_size block_size round_method "
             "scale_format observer_cls scale_calculation_mode qat_spec enable_buffer_reuse "
             "max_input_numel scale_type zero_point_type",
             kUnbuilt);
  return stages[0];
}

DType read_dtype(const Settings& spec) {
  const std::string name = spec.text("dtype").value_or("");
  if (name == "fp8_e4m3") return DType::kFloat8;
  if (name == "int8") return DType::kInt8;
  refuse_scheme(spec, "dtype",
                name.ends_with('4') ? "That 4-bit quantization" : "That number format");
}

LayerScheme read_4_bits(const Settings& spec, Recipe& recipe) {
  if (spec.text("qscheme") != "per_group")
    refuse_scheme(spec, "qscheme", "That layout of 4-bit scales");
  const bool is_signed = spec.text("dtype") == "int4";
  const auto has_4_bits = [](const LayerScheme& scheme) { return scheme.dtype == DType::kInt4; };
  if (recipe.packing.has_signed_codes != is_signed &&
      std::ranges::any_of(recipe.schemes, has_4_bits)) {
    refuse_scheme(spec, "dtype", "A mix of int4 and uint4");
  }
  recipe.packing.has_signed_codes = is_signed;
  const int size = spec.integer("group_size", -1, kMaxBlockSide).value_or(-1);
  return {.dtype = DType::kInt4, .per_channel = size <= 0, .group_columns = std::max(size, 0)};
}

LayerScheme read_weight(const Settings& spec, Recipe& recipe) {
  if (spec.text("dtype") == "int4" || spec.text("dtype") == "uint4")
    return read_4_bits(spec, recipe);
  LayerScheme scheme{.dtype = read_dtype(spec)};
  const std::optional<std::string> layout = spec.text("qscheme");
  if (layout == "per_channel") {
    const int axis = spec.integer("ch_axis", -2, 1).value_or(0);
    if (axis != 0 && axis != -2) refuse_scheme(spec, "ch_axis", "A scale for each input channel");
    scheme.per_channel = true;
  } else if (layout == "per_block") {
    scheme.block = read_block_size(spec, "block_size");
  } else if (layout != "per_tensor") {
    refuse_scheme(spec, "qscheme", "That layout of scales");
  }
  if (scheme.dtype == DType::kInt8 && spec.flag("symmetric") == false) {
    refuse_scheme(spec, "symmetric", "Asymmetric weight quantization");
  }
  return scheme;
}

InputScheme read_input(const Settings& spec) {
  using enum InputScheme::Scale;
  InputScheme scheme{.scale = spec.flag("is_dynamic") == true ? kDynamic : kStatic,
                     .dtype = read_dtype(spec)};
  const std::string layout = spec.text("qscheme").value_or("per_tensor");
  if (layout == "per_tensor") {
    if (scheme.scale == kDynamic) scheme.scale = kDynamicPerBatch;
  } else if (layout == "per_group" && scheme.scale == kDynamic) {
    scheme.group_columns = std::max(0, spec.integer("group_size", -1, kMaxBlockSide).value_or(0));
  } else if (layout != "per_channel" || scheme.scale == kStatic) {
    // A dynamic "channel" of an activation is a token.
    scheme.unsupported = kOtherInputLayout;
  }
  if (scheme.dtype == DType::kInt8 && spec.flag("symmetric") == false) {
    scheme.unsupported = kAsymmetricInputs;
  }
  if (spec.text("round_method").value_or("half_even") != "half_even") {
    scheme.unsupported = "another rounding of activations than half to even";
  }
  return scheme;
}

void read_layer(const Settings& layer, Recipe& recipe) {
  if (layer.has("bias")) refuse_scheme(layer, "bias", "A quantized bias");
  if (const std::optional<Settings> weight = read_spec(layer, "weight")) {
    LayerScheme scheme = read_weight(*weight, recipe);
    if (const std::optional<Settings> input = read_spec(layer, "input_tensors")) {
      scheme.inputs = read_input(*input);
    }
    recipe.add(scheme, *weight, "block_size");
  }
  // The outputs of k_proj and v_proj stand for the cache.
  if (const std::optional<Settings> output = read_spec(layer, "output_tensors")) {
    if (output->text("dtype") != "fp8_e4m3") {
      refuse_scheme(*output, "dtype", "An output or KV cache calibrated for another type than FP8");
    }
    recipe.fp8_kv_cache = true;
  }
  check_keys(layer, "weight input_tensors output_tensors bias target_device");
}

// Every other algorithm, and a rotation that is folded into the weights, leaves a plain model.
void refuse_run_time_steps(const Settings& algorithm) {
  const std::optional<std::string> name = algorithm.text("name");
  if (name == "svdquant") refuse_scheme(algorithm, "name", "A low-rank correction");
  for (const std::string_view key : {"online_had", "online_r1_rotation", "r3", "r4"}) {
    if (algorithm.is_set(key)) refuse_scheme(algorithm, key, "A rotation at run time");
  }
}

}  // namespace

Recipe read_quark(const Settings& settings) {
  if (const std::optional<Settings> layout = settings.object("export");
      layout && layout->text("weight_format").value_or("real_quantized") != "real_quantized") {
    layout->refuse("weight_format", "That layout is not supported: export it as real_quantized.");
  }
  // An object up to 0.9, and a list since.
  for (const std::string_view key : {"algo_config", "pre_quant_opt_config"}) {
    for (const Settings& algorithm : settings.objects(key)) refuse_run_time_steps(algorithm);
  }

  Recipe recipe{.dialect = Dialect::kQuark,
                .key_scales_cover_cache = settings.flag(kKeyScalesCoverCache) == true ||
                                          settings.flag("kv_cache_post_rope") == true};
  const std::optional<Settings> layout = settings.object("export");
  recipe.packing.interleaves =
      !layout || layout->text("pack_method").value_or("reorder") == "reorder";
  const std::optional<Settings> global = settings.object("global_quant_config");
  if (!global)
    settings.refuse("global_quant_config", "Every Quark export has it: export it again.");
  read_layer(*global, recipe);
  for (const std::string_view key :
       {"layer_type_quant_config", "layer_quant_config", "kv_cache_quant_config"}) {
    for (const Settings& layer : settings.named_objects(key)) read_layer(layer, recipe);
  }
  if (settings.is_set("softmax_quant_spec")) {
    for (LayerScheme& scheme : recipe.schemes) scheme.inputs.unsupported = "a rounded softmax";
  }
  // From `exclude` on, they only steered Quark's own run.
  check_keys(settings,
             fmt::format("quant_method global_quant_config layer_type_quant_config "
                         "layer_quant_config kv_cache_quant_config kv_cache_post_rope export "
                         "algo_config pre_quant_opt_config softmax_quant_spec {} "
                         "exclude version quant_mode quant_flow kv_cache_group min_kv_scale "
                         "shared_scale_groups sync_moe_expert_input_amax gpu_resident_blocks "
                         "keep_prequantized_layers log_severity_level",
                         kKeyScalesCoverCache));
  return recipe;
}

}  // namespace octavo
