#include <algorithm>
#include <climits>

#include "model/families/parts/family.h"

namespace octavo {
namespace {

constexpr UnbuiltKey kUnbuiltInHybrids[] = {
    {"output_gate_type", "Another gate than SiLU on a delta net's output", R"(["silu", "swish"])"},
    {"attn_output_gate", "Attention without a gate", "[true]"},
    {"mlp_only_layers", "A dense layer among this family's experts", "[[]]"},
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
std::vector<bool> read_linear_layers(const Config& config, size_t layers) {
  const bool listed = config.has("layer_types");
  const std::string_view key = listed ? "layer_types" : "full_attention_interval";
  const std::vector<std::string> types = config.texts("layer_types");
  if (listed && types.size() != layers) config.refuse(key, "It needs one entry a layer.");
  const size_t interval = config.size("full_attention_interval", INT_MAX, 4);
  std::vector<bool> linear(layers);
  for (size_t index = 0; index < layers; ++index) {
    linear[index] = listed ? types[index] == "linear_attention" : (index + 1) % interval != 0;
    if (linear[index] || !listed || types[index] == "full_attention") continue;
    config.refuse(key, "Only linear_attention and full_attention are supported.");
  }
  if (std::ranges::count(linear, false) == 0) {
    config.refuse(key, "At least one layer must have full attention.");
  }
  return linear;
}

DeltaNetLayout delta_net_in(const LayerLayout& layer, const DeltaNetShape& shape) {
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
          .output_norm = {name + ".norm.weight", layer.mixer_norm.epsilon},
          .shape = shape};
}

void add_gates_and_norms(LayerLayout& layer) {
  layer.mixer_norm.gain_offset = layer.feed_forward_norm.gain_offset = 1;
  add_head_norms(layer);
  layer.attention().gated = true;
}

DraftHeadLayout draft_head_of(const Architecture& model) {
  const auto norm = [&](const char* gains) {
    return NormLayout{gains, model.final_norm.epsilon, model.final_norm.gain_offset};
  };
  DraftHeadLayout head = {.joint = "mtp.fc",
                          .embedding_norm = norm("mtp.pre_fc_norm_embedding.weight"),
                          .output_norm = norm("mtp.pre_fc_norm_hidden.weight"),
                          .layer = usual_layer("mtp.layers.0", model),
                          .final_norm = norm("mtp.norm.weight")};
  add_gates_and_norms(head.layer);
  return head;
}

Architecture hybrid(const Config& config, DecoderDefaults defaults) {
  for (const Settings& level : {config.whole, Settings(config)}) {
    refuse_unbuilt_keys(level, kUnbuiltInHybrids, kWouldAnswerOtherwise);
    // The state is always FP32, and the draft head only guesses.
    level.ignore(
        "mamba_ssm_dtype mtp_num_hidden_layers mtp_use_dedicated_embeddings language_model_only "
        "vision_config image_token_id video_token_id vision_start_token_id vision_end_token_id");
  }
  defaults.vocab_size = 248320;
  defaults.num_attention_heads = 16;
  defaults.head_dim = 256;
  defaults.partial_rotary_factor = 0.25;
  Architecture model = read_decoder(config, defaults);
  read_attention_bias(config, model);
  model.final_norm.gain_offset = 1;
  model.draft_head = draft_head_of(model);
  model.draft_head->is_announced = config.is_set("mtp_num_hidden_layers");
  model.unused_modules = {"model.visual", "model.language_model.visual", "visual", "mtp"};

  const DeltaNetShape shape = read_delta_net_shape(config);
  const std::vector<bool> linear = read_linear_layers(config, model.layers.size());
  for (size_t index = 0; index < linear.size(); ++index) {
    LayerLayout& layer = model.layers[index];
    add_gates_and_norms(layer);
    if (linear[index]) layer.mixer = delta_net_in(layer, shape);
  }
  return model;
}

Architecture qwen3_5(const Config& config) {
  return hybrid(config, {.intermediate_size = 12288, .num_key_value_heads = 4});
}

Architecture qwen3_5_moe(const Config& config) {
  Architecture model = hybrid(config, {.hidden_size = 2048,
                                       .intermediate_size = 0,
                                       .num_hidden_layers = 40,
                                       .num_key_value_heads = 2});
  config.ignore("intermediate_size");
  ExpertsLayout experts = read_experts(config, model, {.count = 256, .chosen = 8, .width = 512});
  experts.renormalize = true;
  const int shared_width =
      read_mlp_width(config, "shared_expert_intermediate_size", model.hidden_size, 512);
  const auto add_experts = [&](LayerLayout& layer) {
    const std::string module = layer.name + ".mlp";
    experts.shared = usual_mlp(module + ".shared_expert", shared_width);
    experts.shared_gate = module + ".shared_expert_gate";
    layer.feed_forward = name_experts(experts, module);
  };
  std::ranges::for_each(model.layers, add_experts);
  add_experts(model.draft_head->layer);
  return model;
}

}  // namespace

Family qwen3_5_family() {
  return {{.name = "qwen3_5", .read = qwen3_5, .is_multimodal = true},
          {.name = "qwen3_5_moe", .read = qwen3_5_moe, .is_multimodal = true}};
}

}  // namespace octavo
