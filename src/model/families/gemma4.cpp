#include <climits>

#include "model/families/parts/gemma.h"

namespace octavo {
namespace {

// The layers without a window have heads of their own size.
void read_full_heads(const Config& config, Architecture& model) {
  const bool keys_are_values = config.flag("attention_k_eq_v") == true;
  int head_dim = config.size("global_head_dim", kMaxHeadSize, 512);
  const int usual_heads = model.attention().kv_heads;
  int kv_heads = config.integer("num_global_key_value_heads", 1, kMaxHeads).value_or(usual_heads);
  if (!keys_are_values) kv_heads = usual_heads;
  if (config.has("per_layer_config")) {
    const FullLayers stated = read_per_layer_config(config, model);
    head_dim = stated.head_dim;
    kv_heads = stated.kv_heads;
  }
  for (LayerLayout& layer : model.layers) {
    AttentionLayout& attention = layer.attention();
    if (attention.window > 0) continue;
    attention.head_dim = head_dim;
    attention.kv_heads = kv_heads;
    if (keys_are_values) attention.value.clear();
    if (attention.heads % attention.kv_heads == 0 && head_dim % 2 == 0) continue;
    config.refuse("num_attention_heads",
                  "The full layers' KV heads must divide it, and be of an even size.");
  }
}

// The last layers read the keys and values of the last earlier one of their kind.
void read_shared_layers(const Config& config, Architecture& model) {
  constexpr std::string_view kKey = "num_kv_shared_layers";
  const int first = model.layer_count() - config.integer(kKey, 0, model.layer_count()).value_or(0);
  const bool is_wider = config.flag("use_double_wide_mlp") == true;
  for (int index = first; index < model.layer_count(); ++index) {
    AttentionLayout& attention = model.layers[index].attention();
    int lender = first - 1;
    while (lender >= 0 && model.layers[lender].attention().window != attention.window) --lender;
    if (lender < 0) config.refuse(kKey, "Each shared layer needs an earlier one of its kind.");
    attention.borrows_from = lender;
    attention.key_norm = model.layers[lender].attention().key_norm;
    model.layers[lender].attention().lends = true;
    if (is_wider) model.layers[index].mlp().width *= 2;
    for (const char* unused : {".k_proj", ".v_proj", ".k_norm"}) {
      model.unused_modules.push_back(attention.module + unused);
    }
  }
  if (is_wider)
    check_product(model.path, "4 * intermediate_size * hidden_size",
                  int64_t{4} * model.intermediate_size * model.hidden_size);
}

void read_layer_inputs(const Config& config, Architecture& model) {
  constexpr std::string_view kRows = "vocab_size_per_layer_input";
  config.ignore(kRows);
  const int width = config.integer("hidden_size_per_layer_input", 0, kMaxHeadSize).value_or(256);
  if (width == 0) return;
  const int rows = config.size(kRows, INT_MAX, 262144);
  if (rows < model.vocab_size) config.refuse(kRows, "It must be at least vocab_size.");
  model.layer_inputs = {.table = "model.embed_tokens_per_layer",
                        .projection = "model.per_layer_model_projection",
                        .norm = norm_like_final(model, "model.per_layer_projection_norm.weight"),
                        .table_rows = rows,
                        .width = width};
  for (int index = 0; index < model.layer_count(); ++index) {
    const std::string& name = model.layers[index].name;
    model.layers[index].own_input = {
        index, name + ".per_layer_input_gate", name + ".per_layer_projection",
        norm_like_final(model, name + ".post_per_layer_input_norm.weight")};
  }
}

void add_experts_beside_mlps(const Config& config, Architecture& model) {
  const ExpertsLayout sizes = read_experts(
      config, model, {.count = 128, .chosen = 8, .width = 704, .chosen_key = "top_k_experts"});
  for (LayerLayout& layer : model.layers) {
    const auto norm = [&](const char* name) { return norm_like_final(model, layer.name + name); };
    ExpertsLayout experts = name_experts(sizes, layer.name);
    experts.router = layer.name + ".router.proj";
    experts.scales = layer.name + ".router.per_expert_scale";
    experts.each.activation = Activation::kGelu;
    experts.renormalize = experts.always_stacked = true;
    layer.feed_forward =
        MlpAndExpertsLayout{.mlp = layer.mlp(),
                            .after_mlp = norm(".post_feedforward_layernorm_1.weight"),
                            .experts = experts,
                            .before_router = norm(".router.scale"),
                            .before_experts = norm(".pre_feedforward_layernorm_2.weight"),
                            .after_experts = norm(".post_feedforward_layernorm_2.weight")};
  }
}

Architecture gemma4(const Config& config) {
  Architecture model = read_gemma(config, {.vocab_size = 262144, .num_hidden_layers = 30});
  read_windows(config, {.usual_size = 512, .has_window = [](int layer) { return layer % 6 != 5; }},
               model);
  model.layers.back().attention().window = 0;
  read_full_heads(config, model);
  if (!config.is_set("rope_parameters"))
    config.refuse("rope_parameters", "This architecture needs it.");
  read_rope_by_layer_type(config, {.full_theta = 1e6, .window_theta = 1e4}, model);
  for (LayerLayout& layer : model.layers) {
    layer.attention().score_scale = 1;
    layer.attention().value_norm_epsilon = model.final_norm.epsilon;
    layer.output_scale = layer.name + ".layer_scalar";
  }
  read_shared_layers(config, model);
  read_layer_inputs(config, model);
  config.ignore("num_experts top_k_experts moe_intermediate_size expert_intermediate_size");
  if (config.flag("enable_moe_block") == true) add_experts_beside_mlps(config, model);
  leave_out_towers(
      config,
      "vision_config audio_config boi_token_id eoi_token_id image_token_id video_token_id "
      "boa_token_id eoa_token_id eoa_token_index audio_token_id vision_soft_tokens_per_image",
      {"vision_tower", "embed_vision", "audio_tower", "embed_audio"}, model);
  return model;
}

}  // namespace

Family gemma4_family() { return {{.name = "gemma4", .read = gemma4, .is_multimodal = true}}; }

}  // namespace octavo
