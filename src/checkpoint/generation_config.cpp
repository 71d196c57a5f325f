#include "checkpoint/generation_config.h"

#include <algorithm>
#include <array>
#include <climits>
#include <nlohmann/json.hpp>

#include "base/excerpt.h"
#include "base/log.h"
#include "checkpoint/model_source.h"
#include "checkpoint/settings.h"

namespace octavo {
namespace {

constexpr const char* kFileName = "generation_config.json";
constexpr const char* kOverrideFlag = "--override-generation-config";
constexpr std::array<std::string_view, 9> kKeys = {"eos_token_id",
                                                   "temperature",
                                                   "top_k",
                                                   "top_p",
                                                   "min_p",
                                                   "repetition_penalty",
                                                   "presence_penalty",
                                                   "frequency_penalty",
                                                   "max_new_tokens"};

// Replaces each field that `settings` names. A null value empties its field.
void read_over(const Settings& settings, GenerationConfig& config) {
  const auto names = [&](std::string_view key) {
    return settings.has(key) || settings.is_explicit_null(key);
  };
  const auto number = [&](std::string_view key, double least, double most, auto& field) {
    if (names(key)) field = settings.number(key, least, most);
  };
  const auto integer = [&](std::string_view key, int least, auto& field) {
    if (names(key)) field = settings.integer(key, least, INT_MAX);
  };
  constexpr double kLeastPositive = 1e-9;
  if (names("eos_token_id")) config.eos_token_ids = settings.integers("eos_token_id", -1, INT_MAX);
  // Some files write -1 for "none".
  std::erase(config.eos_token_ids, -1);
  number("temperature", 0, 1000, config.temperature);
  integer("top_k", -1, config.top_k);
  number("top_p", kLeastPositive, 1, config.top_p);
  number("min_p", 0, 1, config.min_p);
  number("repetition_penalty", kLeastPositive, 1000, config.repetition_penalty);
  number("presence_penalty", -2, 2, config.presence_penalty);
  number("frequency_penalty", -2, 2, config.frequency_penalty);
  integer("max_new_tokens", 1, config.max_new_tokens);
}

void apply_overrides(const std::string& text, GenerationConfig& config) {
  const Json overrides = parse_json(text, kOverrideFlag);
  read_over(Settings::of(overrides, kOverrideFlag), config);
  for (const auto& entry : overrides.items()) {
    if (std::ranges::count(kKeys, entry.key()) > 0) continue;
    log_warning("{}: '{}' has no effect.", kOverrideFlag, excerpt(entry.key()));
  }
}

}  // namespace

GenerationConfig read_generation_config(ModelSource& source) {
  GenerationConfig config;
  if (const auto path = source.find(kFileName)) read_over(Settings::read(*path), config);
  return config;
}

GenerationConfig choose_generation_config(ModelSource& source, const std::string& origin,
                                          const std::string& overrides) {
  GenerationConfig config = read_generation_config(source);
  // Without its own stop tokens a model would never end a turn.
  if (!origin.empty()) config = {.eos_token_ids = config.eos_token_ids};
  if (!origin.empty() && origin != "vllm") {
    read_over(Settings::read(std::filesystem::path(origin) / kFileName), config);
  }
  if (!overrides.empty()) apply_overrides(overrides, config);
  return config;
}

}  // namespace octavo
