#include "model/families/parts/hybrid.h"

#include <algorithm>
#include <climits>

namespace octavo {
namespace {

constexpr UnbuiltKey kUnbuiltInHybrids[] = {
    {"attn_output_gate", "Attention without a gate", "[true]"},
    {"use_sliding_window", "A window in this family", "[false]"},
};

DeltaNetShape read_delta_net_shape(const Config& config) {
  constexpr int kMaxTaps = 16;
  const DeltaNetShape shape = {.key_heads = config.size("linear_num_key_heads", kMaxHeads, 16),
                               .value_heads = config.size("linear_num_value_heads", kMaxHeads, 32),
                               .key_dim = config.size("linear_key_head_dim", kMaxHeadSize, 128),
                               .value_dim = config.size("linear_value_head_dim", kMaxHeadSize, 128),
                               .taps = config.size("linear_conv_kernel_dim", kMaxTaps, 4)};
  if (shape.value_heads % shape.key_heads != 0) {
    config.refuse(
        "linear_num_key_heads",
        fmt::format("It must divide linear_num_value_heads, which is {}.", shape.value_heads));
  }
  return shape;
}

// For each layer, whether it has a delta net in place of attention.
std::vector<bool> read_linear_layers(const Config& config, size_t layers, bool is_sparse) {
  const bool listed = config.has("layer_types");
  const std::string_view key = listed ? "layer_types" : "full_attention_interval";
  const std::vector<std::string> types = config.texts("layer_types");
  if (listed && types.size() != layers) config.refuse(key, "It needs one entry a layer.");
  const size_t interval = config.size("full_attention_interval", INT_MAX, 4);
  std::vector<bool> linear(layers);
  for (size_t index = 0; index < layers; ++index) {
    linear[index] = listed ? types[index] == "linear_attention" : (index + 1) % interval != 0;
    if (linear[index] || !listed || types[index] == "full_attention") continue;
    if (is_sparse && types[index] == "indexed_attention") continue;
    config.refuse(key, "Only linear_attention and full_attention are supported.");
  }
  if (std::ranges::count(linear, false) == 0) {
    config.refuse(key, "At least one layer must have full attention.");
  }
  return linear;
}

Activation read_output_gate(const Config& config, HybridKind kind) {
  if (kind == HybridKind::kSparse && config.text("output_gate_type") == "sigmoid")
    return Activation::kSigmoid;
  constexpr UnbuiltKey kOtherGate[] = {
      {"output_gate_type", "That gate on a delta net's output", R"(["silu", "swish"])"}};
  for (const Settings& level : {config.whole, Settings(config)}) {
    refuse_unbuilt_keys(level, kOtherGate, kWouldAnswerOtherwise);
  }
  return Activation::kSilu;
}

DeltaNetLayout delta_net_in(const LayerLayout& layer, const DeltaNetShape& shape, Activation gate) {
  const std::string name = layer.name + ".linear_attn";
  return {.qkv = name + ".in_proj_qkv",
          .output_gate = name + ".in_proj_z",
          .decay_gate = name + ".in_proj_a",
          .update_gate = name + ".in_proj_b",
          .output = name + ".out_proj",
          .filters = name + ".conv1d.weight",
          .log_decay_rates = name + ".A_log",
          .step_biases = name + ".dt_bias",
          // Alone among the family's norms, this one has no offset.
          .output_norm = {name + ".norm.weight", layer.mixer_branch.norm->epsilon},
          .shape = shape,
          .output_activation = gate};
}

}  // namespace

Architecture read_hybrid(const Config& config, DecoderDefaults defaults, HybridKind kind) {
  for (const Settings& level : {config.whole, Settings(config)}) {
    refuse_unbuilt_keys(level, kUnbuiltInHybrids, kWouldAnswerOtherwise);
    // The state is always FP32, and the draft head only guesses.
    level.ignore("mamba_ssm_dtype mtp_num_hidden_layers mtp_use_dedicated_embeddings");
  }
  defaults.num_attention_heads = 16;
  defaults.head_dim = 256;
  defaults.gain_offset = 1;
  Architecture model = read_decoder(config, defaults);
  read_attention_bias(config, model);
  leave_out_towers(config,
                   "language_model_only vision_config image_token_id video_token_id "
                   "vision_start_token_id vision_end_token_id",
                   {"visual"}, model);
  model.unused_modules.insert(model.unused_modules.end(), {"model.language_model.visual", "mtp"});

  const DeltaNetShape shape = read_delta_net_shape(config);
  const Activation gate = read_output_gate(config, kind);
  const std::vector<bool> linear =
      read_linear_layers(config, model.layers.size(), kind == HybridKind::kSparse);
  for (size_t index = 0; index < linear.size(); ++index) {
    LayerLayout& layer = model.layers[index];
    add_head_norms(model, layer);
    layer.attention().gated = true;
    if (linear[index]) layer.mixer = delta_net_in(layer, shape, gate);
  }
  return model;
}

ExpertsLayout read_experts_with_shared(const Config& config, const Architecture& model,
                                       const ExpertsDefaults& defaults) {
  config.ignore("intermediate_size");
  ExpertsLayout experts = read_experts(config, model, defaults);
  experts.renormalize = true;
  experts.shared = MlpLayout{
      .width = read_mlp_width(config, "shared_expert_intermediate_size", model.hidden_size, 512)};
  return experts;
}

void add_draft_head(const Config& config, Architecture& model) {
  model.draft_head = {.joint = "mtp.fc",
                      .embedding_norm = norm_like_final(model, "mtp.pre_fc_norm_embedding.weight"),
                      .output_norm = norm_like_final(model, "mtp.pre_fc_norm_hidden.weight"),
                      .layer = usual_layer("mtp.layers.0", model),
                      .final_norm = norm_like_final(model, "mtp.norm.weight"),
                      .is_announced = config.is_set("mtp_num_hidden_layers")};
  add_head_norms(model, model.draft_head->layer);
}

}  // namespace octavo
