// The flags that hold a JSON object, and those of vLLM and SGLang that set one key of such an
// object.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/command_flags.h"
#include "cli/flag_values.h"

namespace octavo {
namespace {

using enum Flag::Kind;

void add_keys(JsonObject& object, const Json& keys) {
  Json joined = *object;
  for (const auto& [key, value] : keys.items()) {
    if (joined.contains(key) && joined[key] != value) {
      throw UsageError(fmt::format("sets '{}', which another flag has set. Give only one", key));
    }
    joined[key] = value;
  }
  object = JsonObject(std::move(joined));
}

void add_object_flag(FlagTable& table, std::string_view names, const char* help,
                     JsonObject& object) {
  table.add_reader(kJson, names, "JSON", help, [&object](const std::string& text) {
    add_keys(object, *parse_json_object(text));
  });
}

template <class Parse>
void add_key_flag(FlagTable& table, Flag::Kind kind, std::string_view names, JsonObject& object,
                  const char* key, Parse parse) {
  table.add_reader(kind, names, "", "", [&object, key, parse](const std::string& text) {
    add_keys(object, Json::object({{key, parse(text)}}));
  });
}

}  // namespace

void add_override_flags(FlagTable& table, EngineOptions& engine) {
  JsonObject& overrides = engine.hf_overrides;
  add_object_flag(table, "--hf-overrides,--json-model-override-args",
                  "Replaces keys of config.json", overrides);
  // vLLM has dropped these two, but models' cards still have them.
  add_key_flag(table, kJson, "--rope-scaling", overrides, "rope_scaling",
               [](const std::string& text) { return *parse_json_object(text); });
  add_key_flag(table, kValue, "--rope-theta", overrides, "rope_theta",
               [](const std::string& text) { return parse_number(text, 2, 1e15); });
}

void add_speculation_flags(FlagTable& table, EngineOptions& engine) {
  table.add_reader(kSwitch, "--speculation", "",
                   "Check several guessed tokens a step; --no-speculation is off",
                   [&](const std::string& text) { engine.speculation = parse_switch(text); });
  JsonObject& config = engine.speculative_config;
  add_object_flag(table, "--speculative-config,-sc",
                  R"(Guess in another way, such as {"method": "ngram"})", config);
  add_key_flag(table, kValue, "--spec-method", config, "method", parse_text);
  add_key_flag(table, kValue, "--spec-model,--speculative-draft-model-path", config, "model",
               parse_text);
  add_key_flag(table, kValue, "--spec-tokens,--speculative-num-steps", config,
               "num_speculative_tokens", parse_count);
  add_key_flag(table, kValue, "--speculative-algorithm,--speculative-algo", config, "method",
               [](const std::string& text) {
                 return choose<std::string>(
                     text, {{"NEXTN", "mtp"}, {"NGRAM", "ngram"}, {"STANDALONE", "draft_model"}});
               });
}

}  // namespace octavo
