// compressed-tensors, which LLM Compressor writes.
#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/dialects/dialects.h"

namespace octavo {
namespace {

void check_format(const Settings& holder) {
  const std::string format = holder.text("format").value_or("dense");
  for (const std::string_view plain : {"int-quantized", "float-quantized", "naive-quantized",
                                       "pack-quantized", "mixed-precision", "dense"}) {
    if (format == plain) return;
  }
  refuse_scheme(holder, "format", "That sparse or microscaled format");
}

LayerScheme read_weights(const Settings& weights, bool is_packed) {
  const std::string type = weights.text("type").value_or("int");
  if (type != "int" && type != "float") refuse_scheme(weights, "type", "That number format");
  const int bits = weights.integer("num_bits", 1, 64).value_or(8);
  if (bits != 8 && (bits != 4 || type != "int" || !is_packed)) {
    refuse_scheme(weights, "num_bits",
                  bits == 4 && type == "int" ? "4-bit storage without packing"
                                             : fmt::format("That {}-bit quantization", bits));
  }
  if (weights.flag("symmetric") == false && !is_packed) {
    refuse_scheme(weights, "symmetric", "Asymmetric weight quantization without packing");
  }

  LayerScheme scheme{.dtype = bits == 4       ? DType::kInt4
                              : type == "int" ? DType::kInt8
                                              : DType::kFloat8};
  const std::string strategy = weights.text("strategy").value_or("tensor");
  if (strategy == "channel") {
    scheme.per_channel = true;
  } else if (strategy == "group" && is_packed) {
    scheme.group_columns = weights.size("group_size", kMaxBlockSide, 128);
  } else if (strategy == "block" && !is_packed) {
    scheme.block = read_block_size(weights, "block_structure");
  } else if (strategy != "tensor" || is_packed) {
    refuse_scheme(weights, "strategy", "That layout of scales");
  }
  check_argument_keys(weights);
  return scheme;
}

InputScheme read_inputs(const Settings& inputs) {
  using enum InputScheme::Scale;
  const bool is_int = inputs.text("type").value_or("int") == "int";
  InputScheme scheme{.scale = inputs.is_set("dynamic") ? kDynamic : kStatic,
                     .dtype = is_int ? DType::kInt8 : DType::kFloat8};
  const std::string strategy = inputs.text("strategy").value_or("tensor");
  if (strategy == "tensor") {
    if (scheme.scale == kDynamic) scheme.scale = kDynamicPerBatch;
  } else if (strategy == "group" && scheme.scale == kDynamic) {
    scheme.group_columns = std::max(0, inputs.integer("group_size", -1, kMaxBlockSide).value_or(0));
  } else if (strategy != "token" || scheme.scale == kStatic) {
    scheme.unsupported = kOtherInputLayout;
  }
  if (inputs.flag("symmetric") == false) scheme.unsupported = kAsymmetricInputs;
  if (inputs.integer("num_bits", 1, 64).value_or(8) != 8) {
    scheme.unsupported = "activations of another width than 8 bits";
  }
  check_argument_keys(inputs);
  return scheme;
}

// A name, or a regex that is plain text between optional wildcards. Others match nothing.
void name_layers(const Settings& holder, std::string_view key, int scheme, Recipe& recipe) {
  for (std::string text : holder.texts(key)) {
    if (text.starts_with("re:")) {
      text.erase(0, text.starts_with("re:.*") ? 5 : 3);
      if (text.ends_with(".*")) text.resize(text.size() - 2);
      std::erase(text, '\\');
    } else {
      text += '$';
    }
    // What comes before differs between a multimodal checkpoint and its text part.
    if (const size_t at = text.find("layers."); at != std::string::npos) text.erase(0, at);
    recipe.named_layers.push_back({std::move(text), scheme});
  }
}

// Zeros that are stored like any other weight need nothing from a reader.
void refuse_compressed_sparsity(const Settings& settings) {
  if (!settings.is_set("sparsity_config")) return;
  if (settings.object("sparsity_config")->text("format") == "dense") return;
  refuse_scheme(settings, "sparsity_config", "Sparse storage");
}

}  // namespace

Recipe read_compressed_tensors(const Settings& settings) {
  if (settings.is_set("transform_config")) {
    refuse_scheme(settings, "transform_config", "A rotation at run time");
  }
  refuse_compressed_sparsity(settings);

  Recipe recipe{.dialect = Dialect::kCompressedTensors};
  name_layers(settings, "ignore", -1, recipe);
  for (const Settings& group : settings.named_objects("config_groups")) {
    const std::optional<Settings> weights = group.object("weights");
    if (!weights) continue;
    const std::string format = group.text("format").value_or(settings.text("format").value_or(""));
    LayerScheme scheme = read_weights(*weights, format == "pack-quantized");
    check_format(group);
    if (const std::optional<Settings> inputs = group.object("input_activations")) {
      scheme.inputs = read_inputs(*inputs);
    }
    if (group.has("output_activations")) scheme.inputs.unsupported = "rounded outputs";
    check_keys(group, "targets format weights input_activations output_activations");
    name_layers(group, "targets", recipe.add(scheme, *weights, "block_structure"), recipe);
  }
  check_format(settings);
  recipe.fp8_kv_cache = read_kv_cache_scheme(settings);
  constexpr UnbuiltKey kUnbuilt[] = {
      {"moe_sparsity_config", "A number of experts for each layer", "[{}]"}};
  check_keys(settings,
             "quant_method config_groups format kv_cache_scheme sparsity_config transform_config "
             "ignore quantization_status global_compression_ratio version",
             kUnbuilt);
  return recipe;
}

}  // namespace octavo
