// quantization_config, as Quark 0.13 and compressed-tensors 0.21 write it.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "checkpoint/checkpoint_writer.h"
#include "checkpoint/dialects/dialects.h"

namespace octavo {
namespace {

// What shares a scale, in both dialects' words.
struct Granularity {
  const char* quark_scheme;
  const char* quark_observer;
  std::optional<int> quark_axis;
  const char* strategy;
};

constexpr Granularity kTensor = {"per_tensor", "PerTensorMinMaxObserver", {}, "tensor"};
constexpr Granularity kChannel = {"per_channel", "PerChannelMinMaxObserver", 0, "channel"};
constexpr Granularity kToken = {"per_channel", "PerChannelMinMaxObserver", 1, "token"};
constexpr Granularity kBlock = {"per_block", "PerBlock2DMinMaxObserver", {}, "block"};
constexpr Granularity kGroup = {"per_group", "PerGroupMinMaxObserver", -1, "group"};

struct Spec {
  DType dtype = DType::kFloat8;
  Granularity granularity = kTensor;
  bool dynamic = false;
  std::optional<int> group_size;
  std::optional<BlockSize> block;
};

Spec weight_spec(const LayerScheme& scheme) {
  if (scheme.group_columns > 0) return {scheme.dtype, kGroup, false, scheme.group_columns};
  const Granularity& unblocked = scheme.per_channel ? kChannel : kTensor;
  return {.dtype = scheme.dtype,
          .granularity = scheme.block ? kBlock : unblocked,
          .block = scheme.block};
}

Spec input_spec(const InputScheme& scheme) {
  if (scheme.scale == InputScheme::Scale::kStatic) return {.dtype = scheme.dtype};
  if (scheme.group_columns == 0) return {scheme.dtype, kToken, true};
  return {scheme.dtype, kGroup, true, scheme.group_columns};
}

Json or_null(std::optional<int> value) { return value ? Json(*value) : Json(); }

Json quark_spec(const Spec& spec) {
  Json json;
  json["dtype"] = spec.dtype == DType::kInt8 ? "int8" : "fp8_e4m3";
  json["qscheme"] = spec.granularity.quark_scheme;
  json["ch_axis"] = or_null(spec.granularity.quark_axis);
  json["is_dynamic"] = spec.dynamic;
  json["observer_cls"] = spec.granularity.quark_observer;
  json["symmetric"] = true;
  json["group_size"] = or_null(spec.group_size);
  json["round_method"] = "half_even";
  json["scale_type"] = "float";
  if (spec.block) json["block_size"] = {spec.block->rows, spec.block->columns};
  return json;
}

// Quark expects a scale for the cache wherever the glob matches, even in an excluded layer.
std::string cache_scope(const CheckpointFormat& format) {
  const auto is_towers = [](const std::string& name) {
    return name.find("vision") != name.npos && name.ends_with("k_proj");
  };
  return std::ranges::any_of(format.excluded, is_towers) ? "*language_model*" : "*";
}

Json quark_config(const CheckpointFormat& format) {
  Json layer;
  layer["weight"] = quark_spec(weight_spec(format.scheme));
  layer["input_tensors"] = quark_spec(input_spec(format.scheme.inputs));
  for (const char* key : {"output_tensors", "bias", "target_device"}) layer[key] = nullptr;

  Json cache_layers = Json::object();
  Json cache_group = Json::array();
  if (format.fp8_kv_cache) {
    for (const char* module : {"k_proj", "v_proj"}) {
      const std::string glob = cache_scope(format) + module;
      cache_layers[glob] = layer;
      cache_layers[glob]["output_tensors"] = quark_spec({});
      cache_group.push_back(glob);
    }
  }

  Json json;
  json["quant_method"] = "quark";
  json["quant_mode"] = "eager_mode";
  json["version"] = "0.13";
  json["global_quant_config"] = layer;
  json["layer_quant_config"] = cache_layers;
  json["kv_cache_quant_config"] = cache_layers;
  json["layer_type_quant_config"] = Json::object();
  json["exclude"] = format.excluded;
  json["export"] = {{"kv_cache_group", cache_group},
                    {"min_kv_scale", 0.0},
                    {"pack_method", "reorder"},
                    {"weight_format", "real_quantized"},
                    {"weight_merge_groups", nullptr}};
  json["kv_cache_post_rope"] = false;
  json["algo_config"] = nullptr;
  json["softmax_quant_spec"] = nullptr;
  if (format.fp8_kv_cache) json[kKeyScalesCoverCache] = true;
  return json;
}

Json compressed_tensors_spec(const Spec& spec) {
  Json json;
  json["num_bits"] = spec.dtype == DType::kInt4 ? 4 : 8;
  json["type"] = is_integer(spec.dtype) ? "int" : "float";
  json["symmetric"] = true;
  json["dynamic"] = spec.dynamic;
  json["strategy"] = spec.granularity.strategy;
  json["group_size"] = or_null(spec.group_size);
  if (spec.block) json["block_structure"] = {spec.block->rows, spec.block->columns};
  return json;
}

const char* storage_of(const LayerScheme& scheme) {
  if (scheme.is_packed) return "pack-quantized";
  return scheme.dtype == DType::kInt8 ? "int-quantized" : "float-quantized";
}

Json compressed_tensors_group(const SchemeTargets& own) {
  Json group;
  group["targets"] = own.targets;
  group["format"] = storage_of(own.scheme);
  group["weights"] = compressed_tensors_spec(weight_spec(own.scheme));
  group["input_activations"] =
      own.scheme.is_packed ? Json() : compressed_tensors_spec(input_spec(own.scheme.inputs));
  group["output_activations"] = nullptr;
  return group;
}

Json compressed_tensors_config(const CheckpointFormat& format) {
  Json json;
  json["quant_method"] = "compressed-tensors";
  json["quantization_status"] = "compressed";
  json["format"] = storage_of(format.scheme);
  Json& groups = json["config_groups"] = Json::object();
  if (!format.scheme.is_packed)
    groups["group_0"] = compressed_tensors_group({format.scheme, {"Linear"}});
  for (const SchemeTargets& own : format.mixed) {
    const std::string name = fmt::format("group_{}", groups.size());
    groups[name] = compressed_tensors_group(own);
  }
  json["ignore"] = format.excluded;
  json["kv_cache_scheme"] = format.fp8_kv_cache ? compressed_tensors_spec({}) : Json();
  return json;
}

}  // namespace

std::string quantized_config_text(const std::filesystem::path& source,
                                  const CheckpointFormat& format) {
  Json config = read_json_object(source);
  // It names the source's file of weights.
  config.erase("transformers_weights");
  config["quantization_config"] =
      format.dialect == Dialect::kQuark ? quark_config(format) : compressed_tensors_config(format);
  return config.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace octavo
