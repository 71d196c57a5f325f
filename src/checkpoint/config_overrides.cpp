// config.json under --hf-overrides.
#include <nlohmann/json.hpp>

#include "checkpoint/model_source.h"
#include "checkpoint/settings.h"

namespace octavo {
namespace {

// Transformers 5 keeps these inside `rope_parameters`. There they would outrank an override at the
// top level, and be lost with an override that only means to change the scaling.
void lift_rope_values(Json& config) {
  for (const char* holder : {"rope_parameters", "rope_scaling"}) {
    for (const char* key : {"rope_theta", "partial_rotary_factor"}) {
      if (!config.contains(holder) || !config[holder].contains(key)) continue;
      Json value = config[holder][key];
      config[holder].erase(key);
      if (!value.is_null()) config[key] = std::move(value);
    }
  }
}

// An override under either name of a key must win over the file's other name for it.
void drop_other_spellings(Json& config, const Json& overrides) {
  for (const auto& [old_name, new_name] :
       {std::pair("rope_scaling", "rope_parameters"), std::pair("torch_dtype", "dtype")}) {
    if (overrides.contains(old_name)) config.erase(new_name);
    if (overrides.contains(new_name)) config.erase(old_name);
  }
}

void override_level(Json& config, const Json& overrides) {
  lift_rope_values(config);
  drop_other_spellings(config, overrides);
  config.update(overrides);
}

// A multimodal model keeps its text part's settings in `text_config`. Overrides reach them from
// there, key by key as in vLLM, and from the top level, where they would otherwise have no effect.
void override_text_config(Json& text_config, Json& overrides) {
  Json for_text = overrides;
  for (const char* key : {"text_config", "model_type", "quantization_config"}) for_text.erase(key);
  if (overrides.contains("text_config") && overrides["text_config"].is_object()) {
    for_text.update(overrides["text_config"]);
    overrides.erase("text_config");
  }
  override_level(text_config, for_text);
}

}  // namespace

Settings ModelSource::read_config() {
  const std::filesystem::path path = require("config.json");
  if (!config_overrides_) return Settings::read(path);
  Json overrides = *config_overrides_;
  Json config = read_json_object(path);
  if (config.contains("text_config") && config["text_config"].is_object()) {
    override_text_config(config["text_config"], overrides);
  }
  override_level(config, overrides);
  return Settings::of(std::move(config), path.string() + " with --hf-overrides");
}

}  // namespace octavo
