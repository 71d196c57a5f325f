#include "checkpoint/generation_config.h"

#include <climits>

#include "checkpoint/model_source.h"
#include "checkpoint/settings.h"

namespace octavo {

GenerationConfig read_generation_config(ModelSource& source) {
  const auto path = source.find("generation_config.json");
  if (!path) return {};
  const Settings settings = Settings::read(*path);
  const auto number = [&](std::string_view key, double least, double most) {
    return std::optional<float>(settings.number(key, least, most));
  };
  constexpr double kLeastPositive = 1e-9;
  GenerationConfig config{
      .eos_token_ids = settings.integers("eos_token_id", -1, INT_MAX),
      .temperature = number("temperature", 0, 1000),
      .top_k = settings.integer("top_k", -1, INT_MAX),
      .top_p = number("top_p", kLeastPositive, 1),
      .min_p = number("min_p", 0, 1),
      .repetition_penalty = number("repetition_penalty", kLeastPositive, 1000),
      .presence_penalty = number("presence_penalty", -2, 2),
      .frequency_penalty = number("frequency_penalty", -2, 2),
      .max_new_tokens = settings.integer("max_new_tokens", 1, INT_MAX),
  };
  // Some files write -1 for "none".
  std::erase(config.eos_token_ids, -1);
  return config;
}

}  // namespace octavo
