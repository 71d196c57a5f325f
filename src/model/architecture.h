// What a model is made of, as a plain value without weights or devices. A family makes it from
// config.json. The blocks, the shards, the memory plan and the quantizer only read it.
//
// A matrix is named by its module, such as "model.layers.0.mlp.up_proj", and a vector in full.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/number_formats.h"
#include "base/token_id.h"
#include "ops/weights.h"

namespace octavo {

struct NormLayout {
  std::string gains;
  float epsilon = 0;
  // Added to the stored gains.
  float gain_offset = 0;
};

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

  bool operator==(const RopeConfig&) const = default;
};

struct AttentionLayout {
  // The scales of an FP8 cache are stored under it.
  std::string module;
  std::string query, key, value, output;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  bool qkv_bias = false;
  bool output_bias = false;
  // Empty in a layer without positions.
  std::optional<RopeConfig> rope;
  // On each head. A layer has both or neither.
  std::optional<NormLayout> query_norm, key_norm;
  // In place of 1 / sqrt(head_dim). Not with head norms or gates.
  std::optional<double> score_scale;
  bool gated = false;
};

struct DeltaNetLayout {
  std::string qkv, output_gate, decay_gate, update_gate, output;
  std::string filters, log_decay_rates, step_biases;
  NormLayout output_norm;
  DeltaNetShape shape;
};

struct MlpLayout {
  std::string gate, up, down;
  int width = 0;
  bool bias = false;
};

struct ExpertsLayout {
  std::string router;
  int count = 0;
  int chosen = 0;
  // The chosen experts' weights are scaled to add up to 1.
  bool renormalize = false;
  // Its names have "{}" for an expert's index.
  MlpLayout each;
  // Where a checkpoint may have them instead: [expert, 2 * width, hidden] with the gate's rows
  // first, and [expert, hidden, width].
  std::string stacked_gate_up, stacked_down;
  // Other programs know no tensors for single experts.
  bool always_stacked = false;
  // It takes every token, weighed by `shared_gate`.
  std::optional<MlpLayout> shared;
  std::string shared_gate;

  MlpLayout expert(int index) const;
};

// hidden += residual_scale * mixer(norm(hidden)), and then the same with the feed-forward part.
struct LayerLayout {
  std::string name;
  NormLayout mixer_norm;
  std::variant<AttentionLayout, DeltaNetLayout> mixer;
  NormLayout feed_forward_norm;
  std::variant<MlpLayout, ExpertsLayout> feed_forward;
  double residual_scale = 1;

  AttentionLayout& attention() { return std::get<AttentionLayout>(mixer); }
  // These are null in a layer of the other kind.
  const AttentionLayout* find_attention() const { return std::get_if<AttentionLayout>(&mixer); }
  const DeltaNetLayout* find_delta_net() const { return std::get_if<DeltaNetLayout>(&mixer); }
  const MlpLayout* find_mlp() const { return std::get_if<MlpLayout>(&feed_forward); }
  const ExpertsLayout* find_experts() const { return std::get_if<ExpertsLayout>(&feed_forward); }
};

// Multi-token prediction: one more layer, with its own keys and values, that guesses the token
// after the next from the model's output and the next token.
struct DraftHeadLayout {
  // Its input is the embedding and the output side by side, each after its norm.
  std::string joint;
  NormLayout embedding_norm, output_norm;
  LayerLayout layer;
  NormLayout final_norm;
  // The config says that the checkpoint has it.
  bool is_announced = false;
};

// Of a multimodal model it describes the text part.
struct Architecture {
  // Of config.json.
  std::filesystem::path path;
  std::string model_type;
  // Of the tensors that are not quantized.
  DType dtype = DType::kBFloat16;
  int vocab_size = 0;
  int hidden_size = 0;
  // As config.json has it, for reports.
  int intermediate_size = 0;
  // The longest context that the model supports, RoPE scaling included, up to any window.
  int max_position_embeddings = 0;
  std::vector<TokenId> eos_token_ids;

  std::string embedding;
  double embedding_scale = 1;
  // At least one has attention. All that have attention, or experts, have them in the same sizes.
  std::vector<LayerLayout> layers;
  NormLayout final_norm;
  std::string head;
  bool tie_word_embeddings = false;
  double logit_scale = 1;

  // Some layers see only this many tokens, because of that key of config.json.
  struct Window {
    int tokens = 0;
    std::string key;
  };
  std::optional<Window> window;
  std::optional<DraftHeadLayout> draft_head;
  // What a checkpoint may hold besides the language model.
  std::vector<std::string> unused_modules;

  int layer_count() const { return static_cast<int>(layers.size()); }
  int delta_net_layers() const;
  // Those of the first layer that has any. Without experts, all their sizes are 0.
  const AttentionLayout& attention() const;
  const ExpertsLayout& experts() const;
};

class ModelSource;

// Throws an InputError, first of all for a model type that no family has. `used_context` is the
// longest context that will be used, if that is known.
Architecture read_architecture(ModelSource& source, std::optional<int> used_context = std::nullopt);

}  // namespace octavo
