// config.json under --hf-overrides.
#include <nlohmann/json.hpp>

#include "base/error.h"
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

}  // namespace

Settings ModelSource::read_config() {
  const std::filesystem::path path = require("config.json");
  if (config_overrides_.empty()) return Settings::read(path);
  const Json overrides = parse_json(config_overrides_, "--hf-overrides");
  if (!overrides.is_object()) throw_input_error("--hf-overrides: expected a JSON object.");
  Json config = read_json_object(path);
  lift_rope_values(config);
  drop_other_spellings(config, overrides);
  config.update(overrides);
  return Settings::of(std::move(config), path.string() + " with --hf-overrides");
}

}  // namespace octavo
