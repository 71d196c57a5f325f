// What a family is, and the parts that families share. All of these throw an InputError.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "checkpoint/known_keys.h"
#include "model/architecture.h"

namespace octavo {

inline constexpr int kMaxMlpWidth = 1 << 17;
inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxHeadSize = 1024;

inline constexpr std::string_view kWouldAnswerOtherwise =
    "Without it the model would give other answers.";

// The text model's settings in config.json. A key that no one reads is named in a warning.
struct Config : Settings {
  // All of the file, which is the same unless the model is multimodal.
  Settings whole;
  std::filesystem::path path;
};

struct ModelType {
  // The value of `model_type` in config.json.
  std::string_view name;
  Architecture (*read)(const Config& config) = nullptr;
  // Its settings are in `text_config`, unless "_text" ends its type.
  bool is_multimodal = false;
};

// Each families/NAME.cpp defines `Family NAME_family()`, and the build lists them.
using Family = std::vector<ModelType>;

enum class RopeDialect {
  kUsual,
  // "su" and "yarn" are old names of LongRoPE.
  kPhi,
  // It may have `llama_4_scaling_beta`.
  kGrowingQueries,
  // The family reads it with read_rope_by_layer_type.
  kByLayerType,
};

// What Transformers takes for the keys that config.json leaves out.
struct DecoderDefaults {
  int vocab_size = 32000;
  int hidden_size = 4096;
  // 0 if the family has no such key.
  int intermediate_size = 11008;
  int num_hidden_layers = 32;
  int num_attention_heads = 32;
  std::optional<int> num_key_value_heads;
  std::optional<int> head_dim;
  int max_position_embeddings = 32768;
  double rope_theta = 10000;
  // Empty where the model ignores that key, and turns whole heads.
  std::optional<double> partial_rotary_factor;
  std::optional<TokenId> eos_token_id;
  bool tie_word_embeddings = false;
  double rms_norm_eps = 1e-6;
  // Of all the usual norms.
  float gain_offset = 0;
  // GELU goes under the key `hidden_activation`.
  Activation activation = Activation::kSilu;
  RopeDialect rope = RopeDialect::kUsual;
};

// Layers of attention with RoPE and a gated MLP, without biases, under the usual names.
Architecture read_decoder(const Config& config, const DecoderDefaults& defaults);
// One of those, under another name.
LayerLayout usual_layer(const std::string& name, const Architecture& model);
MlpLayout usual_mlp(const std::string& module, int width);

// These two follow the keys of their names, in such layers.
void read_attention_bias(const Config& config, Architecture& model);
void read_mlp_bias(const Config& config, Architecture& model);
// Under that name, and otherwise like the model's final one.
NormLayout norm_like_final(const Architecture& model, std::string gains);
void add_head_norms(const Architecture& model, LayerLayout& layer);
// After each block, under the names of Gemma and OLMo.
void add_post_norms(const Architecture& model, LayerLayout& layer);
// These keys, with spaces between them, are of a multimodal model's other parts, and so are the
// modules, with or without "model." before them.
void leave_out_towers(const Config& config, std::string_view keys,
                      std::initializer_list<std::string> modules, Architecture& model);

struct ExpertsDefaults {
  int count = 0;
  int chosen = 0;
  // If 0, `intermediate_size` is an expert's width.
  int width = 0;
  std::string_view chosen_key = "num_experts_per_tok";
};

// The sizes of a layer's experts, which `name_experts` then puts under a module.
ExpertsLayout read_experts(const Config& config, const Architecture& model,
                           const ExpertsDefaults& defaults);
ExpertsLayout name_experts(ExpertsLayout experts, const std::string& module);
// In the layers that `decoder_sparse_step` and `mlp_only_layers` name.
void place_sparse_experts(const Config& config, const ExpertsLayout& experts, Architecture& model);
// The width of an MLP, such that its matrices are not too large.
int read_mlp_width(const Config& config, std::string_view key, int hidden_size, int otherwise);

struct WindowRule {
  // Where `sliding_window` is absent. With null there is none.
  std::optional<int> usual_size;
  // There is none without `use_sliding_window`.
  bool needs_switch = false;
  // Which layers have one, unless `layer_types` is there and followed. If empty, all.
  std::function<bool(int layer)> has_window;
  bool follows_layer_types = true;
};

void read_windows(const Config& config, const WindowRule& rule, Architecture& model);
// Qwen's rule: from the layer `max_window_layers` on.
void read_later_windows(const Config& config, Architecture& model);

struct RopeByLayerType {
  double full_theta = 0;
  double window_theta = 0;
  // The windowed layers' key in older configs, if there is one.
  std::string_view window_theta_key;
};

// After the windows and the sizes of heads are set.
void read_rope_by_layer_type(const Config& config, const RopeByLayerType& usual,
                             Architecture& model);

// These throw for sizes whose products the layers above could not hold in an int.
void check_product(const std::filesystem::path& path, std::string_view formula, int64_t product);
void check_products(const Architecture& model);
// Throws for a model type that no family has. `supported` lists those that are.
[[noreturn]] void refuse_model_type(const Settings& config, std::string_view supported);

// After the family has read its keys: refuses those that ask for what is not built, and names
// those that are unknown.
void check_other_keys(const Config& config);

}  // namespace octavo
