#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/number_formats.h"
#include "base/token_id.h"

namespace octavo {

class ModelSource;

struct RopeConfig {
  enum class Scaling { kNone, kLinear, kLlama3, kYarn };

  double theta = 10000;
  // How many leading values of a head are turned: even, and at most head_dim.
  int rotary_dim = 0;
  Scaling scaling = Scaling::kNone;
  double factor = 1;
  int original_max_position_embeddings = 0;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  double beta_fast = 32;
  double beta_slow = 1;
  // Multiplies cos and sin. YaRN's default is filled in.
  double attention_factor = 1;
};

// config.json, checked, with Transformers' defaults filled in. Fields keep the file's names.
struct ModelConfig {
  std::filesystem::path path;
  std::string model_type;
  // Of the tensors that are not quantized.
  DType dtype = DType::kBFloat16;
  int vocab_size = 0;
  int hidden_size = 0;
  int intermediate_size = 0;
  int num_hidden_layers = 0;
  int num_attention_heads = 0;
  int num_key_value_heads = 0;
  int head_dim = 0;
  // The longest context that the model supports, RoPE scaling included.
  int max_position_embeddings = 0;
  float rms_norm_eps = 0;
  bool tie_word_embeddings = false;
  bool attention_bias = false;
  bool mlp_bias = false;
  RopeConfig rope;
  std::vector<TokenId> eos_token_ids;
};

// Throws an InputError, first of all for a model type that is not in `known_model_types`.
ModelConfig read_model_config(ModelSource& source,
                              std::span<const std::string_view> known_model_types);

}  // namespace octavo
