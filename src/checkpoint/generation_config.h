#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_object.h"
#include "base/token_id.h"

namespace octavo {

class ModelSource;

// generation_config.json, checked: the model's own stop tokens and sampling defaults.
struct GenerationConfig {
  std::vector<TokenId> eos_token_ids;
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<int> max_new_tokens;
};

// All fields are empty if the model has no such file.
GenerationConfig read_generation_config(ModelSource& source);

// As vLLM's --generation-config and --override-generation-config choose it. `origin` is "vllm" for
// no sampling defaults, a folder, or empty for the model's own.
GenerationConfig choose_generation_config(ModelSource& source, const std::string& origin,
                                          const JsonObject& overrides);

}  // namespace octavo
