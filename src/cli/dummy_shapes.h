// Models that exist only as a config, for `self-test`.
#pragma once

#include <string>

#include "loader/engine_options.h"

namespace octavo {

// The keys of a config.json.
inline constexpr const char* kLargeQwen =
    R"("model_type": "qwen3_5_moe_text", "num_hidden_layers": 40,
    "hidden_size": 2048, "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 256,
    "linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_key_head_dim": 128,
    "linear_value_head_dim": 128, "num_experts": 256, "num_experts_per_tok": 8,
    "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512, "vocab_size": 248320)";

// A model's folder that holds only the config, and goes with the object.
class ConfigFolder {
 public:
  explicit ConfigFolder(const char* keys);
  ~ConfigFolder();
  ConfigFolder(const ConfigFolder&) = delete;
  ConfigFolder& operator=(const ConfigFolder&) = delete;

  // Those options, for this model with dummy weights and a short context.
  EngineOptions named_in(EngineOptions options) const;

 private:
  std::string path_;
};

}  // namespace octavo
