// What a model is made of, as a plain value without weights or devices. A family makes it from
// config.json. The blocks, the shards, the memory plan and the quantizer only read it.
//
// A matrix is named by its module, such as "model.layers.0.mlp.up_proj", and a vector in full.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/number_formats.h"
#include "base/token_id.h"
#include "checkpoint/weight_reader.h"
#include "ops/weights.h"

namespace octavo {

struct NormLayout {
  std::string gains;
  float epsilon = 0;
  // Added to the stored gains.
  float gain_offset = 0;
};

struct RopeConfig {
  enum class Scaling { kNone, kLinear, kLlama3, kYarn, kLong };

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
  // If set, only this many pairs turn, at the frequencies that they have among all.
  std::optional<int> turned_pairs;
  // LongRoPE's divisors, for a sequence of up to the original positions and for a longer one.
  std::vector<double> short_factors, long_factors;
  // See AttentionSpec. Its period is the original positions.
  double query_growth = 0;

  // How many pairs follow an image's height, and how many its width. They take turns with the
  // first.
  std::array<int, 2> image_pairs = {11, 10};

  bool operator==(const RopeConfig&) const = default;
};

// Sparse attention, as KeyChoiceSpec has it.
struct KeyChoiceLayout {
  std::string projection;
  NormLayout query_norm, key_norm;
  int heads = 0;
  int head_dim = 0;
  int block_tokens = 0;
  int chosen_blocks = 0;
};

struct AttentionLayout {
  // The scales of an FP8 cache are stored under it.
  std::string module;
  // The first three may be one matrix. Without `value`, the keys' projection gives the values too.
  std::string query, key, value, output;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  bool qkv_bias = false;
  bool output_bias = false;
  // Empty in a layer without positions.
  std::optional<RopeConfig> rope;
  // On each head, unless `norms_span_heads`. A layer has both or neither.
  std::optional<NormLayout> query_norm, key_norm;
  // In place of 1 / sqrt(head_dim). Not with gates.
  std::optional<double> score_scale;
  bool gated = false;
  // If not 0, a token sees only this many, with itself.
  int window = 0;
  bool norms_span_heads = false;
  // Of a norm without gains on each head's values.
  std::optional<float> value_norm_epsilon;
  // It reads the keys and values of that layer, which lends them, and whose key norm it names.
  std::optional<int> borrows_from;
  bool lends = false;
  std::optional<KeyChoiceLayout> key_choice;

  bool is_fused() const { return query == key; }
  int kv_width() const { return kv_heads * head_dim; }
  // Where the keys and the values start among the rows of their matrices.
  int first_key_row() const { return is_fused() ? heads * head_dim : 0; }
  int first_value_row() const { return is_fused() ? first_key_row() + kv_width() : 0; }
  int projected_kv_width() const { return (value.empty() ? 1 : 2) * kv_width(); }
};

struct DeltaNetLayout {
  // The first two may be one matrix, and the next two another. Each then has all rows for one key
  // head together: q, k, v and z in the first, and b and a in the second.
  std::string qkv, output_gate, decay_gate, update_gate, output;
  std::string filters, log_decay_rates, step_biases;
  NormLayout output_norm;
  DeltaNetShape shape;
  Activation output_activation = Activation::kSilu;
};

struct MlpLayout {
  // The first two may be one matrix.
  std::string gate, up, down;
  int width = 0;
  bool bias = false;
  Activation activation = Activation::kSilu;

  int first_up_row() const { return gate == up ? width : 0; }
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
  // If set, the names of the gate, up and down matrices where they are packed, with "{}" too.
  std::vector<std::string> packed_names;
  // It takes every token, weighed by `shared_gate`.
  std::optional<MlpLayout> shared;
  std::string shared_gate;
  // If set, a vector with a factor for each expert's result.
  std::string scales;

  MlpLayout expert(int index) const;
  // 0 is the gate, 1 is up and 2 is down.
  StackPlace place_of(int index, int matrix) const;
};

// The sum of the two, each after a norm. The experts and their router each have an input norm of
// their own, and the router's gains are divided by the root of their number.
struct MlpAndExpertsLayout {
  MlpLayout mlp;
  NormLayout after_mlp;
  ExpertsLayout experts;
  NormLayout before_router, before_experts, after_experts;
};

// With several residual streams, a block reads their mean, with a gate on each value, and is added
// to each with a gate of its own. blocks/residual.cpp has the formula.
struct StreamGatesLayout {
  NormLayout norm;
  std::string down, up;
  int rank = 0;
  // Empty before the head, which adds nothing.
  std::string inject;
};

// How a block joins the residual stream: hidden += post_norm(block(norm(hidden))).
struct BranchLayout {
  std::optional<NormLayout> norm, post_norm;
  std::optional<StreamGatesLayout> stream_gates;
};

// A small vector for each token and layer, from a table and from the token's embedding.
struct LayerInputsLayout {
  std::string table, projection;
  NormLayout norm;
  int table_rows = 0;
  int width = 0;
};

// hidden += post_norm(projection(gelu(gate(hidden)) * the layer's input))
struct OwnInputLayout {
  int layer = 0;
  std::string gate, projection;
  NormLayout post_norm;
};

// Embeddings of a token's last few, found by hashing, and how they join the residual streams.
// blocks/ngrams.cpp has the formula.
struct NgramsLayout {
  // One matrix, or `shards` of them.
  std::string table;
  int64_t table_rows = 0;
  int shards = 0;
  // Vectors of integers: one for each token of an n-gram, and twice one for each head.
  std::string multipliers, head_sizes, head_offsets;
  // What dummy weights take for the second.
  std::vector<int64_t> usual_head_sizes;
  int longest = 0;
  int width = 0;
  // It stands for all tokens before it, and for those before the first.
  TokenId boundary = 0;
  std::string key, value;
  NormLayout key_norm, query_norm, convolution_norm;
  std::string filters;
  int taps = 0;
};

// Its parts, in their order.
struct LayerLayout {
  std::string name;
  std::optional<NgramsLayout> ngrams;
  BranchLayout mixer_branch;
  std::variant<AttentionLayout, DeltaNetLayout> mixer;
  BranchLayout feed_forward_branch;
  std::variant<MlpLayout, ExpertsLayout, MlpAndExpertsLayout> feed_forward;
  std::optional<OwnInputLayout> own_input;
  // If set, a vector of one value that multiplies the stream.
  std::string output_scale;
  // On what the mixer and the feed-forward part add.
  double residual_scale = 1;

  AttentionLayout& attention() { return std::get<AttentionLayout>(mixer); }
  MlpLayout& mlp() { return std::get<MlpLayout>(feed_forward); }
  // These are null in a layer without one.
  const AttentionLayout* find_attention() const { return std::get_if<AttentionLayout>(&mixer); }
  const DeltaNetLayout* find_delta_net() const { return std::get_if<DeltaNetLayout>(&mixer); }
  const MlpLayout* find_mlp() const;
  const ExpertsLayout* find_experts() const;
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
  // The longest context that the model supports, RoPE scaling included.
  int max_position_embeddings = 0;
  std::vector<TokenId> eos_token_ids;

  std::string embedding;
  double embedding_scale = 1;
  // Each starts as a copy of the embedding.
  int streams = 1;
  std::optional<LayerInputsLayout> layer_inputs;
  // At least one has attention. Its sizes are the same in all layers with a window, and in all
  // without. Experts have the same sizes in all that have them.
  std::vector<LayerLayout> layers;
  NormLayout final_norm;
  // In place of the final norm.
  std::optional<StreamGatesLayout> final_gates;
  // Empty in a model that gives vectors, and no logits.
  std::string head;
  bool tie_word_embeddings = false;
  double logit_scale = 1;
  // If not 0, logits become cap * tanh(logit / cap).
  double logit_cap = 0;

  std::optional<DraftHeadLayout> draft_head;
  // The checkpoint may have a tower of the kind that encoders/vision.h reads.
  bool may_see_images = false;
  // What a checkpoint may hold besides the language model.
  std::vector<std::string> unused_modules;
  // What loads it in Transformers.
  std::string auto_class = "AutoModelForCausalLM";

  int layer_count() const { return static_cast<int>(layers.size()); }
  int delta_net_layers() const;
  // Those of the first layer that has any. Without experts, all their sizes are 0.
  const AttentionLayout& attention() const;
  const ExpertsLayout& experts() const;
  // The largest of any attention layer, or 0.
  int window() const;
  // With LongRoPE, the length beyond which a sequence is computed otherwise from its start.
  std::optional<int> long_after() const;

  int stream_width() const { return streams * hidden_size; }
  // Of the keys and values that layers before this one lend, as they are projected.
  int lent_width_before(int layer) const;
  // All that passes from one layer to the next.
  int passed_width() const { return stream_width() + lent_width_before(layer_count()); }
};

class ModelSource;

// Throws an InputError, first of all for a model type that no family has. `used_context` is the
// longest context that will be used, if that is known.
Architecture read_architecture(ModelSource& source, std::optional<int> used_context = std::nullopt);

}  // namespace octavo
