#include <algorithm>
#include <climits>

#include "model/families/parts/family.h"
#include "model/families/parts/rope_config.h"

namespace octavo {
namespace {

constexpr int kMaxVocabulary = 1 << 21;
constexpr int kMaxHidden = 1 << 16;
constexpr int kMaxLayers = 1024;

void refuse_other_activations(const Settings& settings, Activation usual) {
  const bool gelu = usual == Activation::kGelu;
  const std::string_view key = gelu ? "hidden_activation" : "hidden_act";
  const std::string name = gelu ? "gelu_pytorch_tanh" : "silu";
  const std::string activation = settings.text(key).value_or(name);
  if (activation != name && (gelu || activation != "swish")) {
    settings.refuse(key, fmt::format("The only supported activation is {}.", name));
  }
}

DType read_dtype(const Settings& settings) {
  const std::string_view key = settings.has("dtype") ? "dtype" : "torch_dtype";
  const std::string name = settings.text(key).value_or("bfloat16");
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16, DType::kFloat32}) {
    if (name == name_of(dtype)) return dtype;
  }
  settings.refuse(key, "It must be bfloat16, float16 or float32.");
}

AttentionLayout read_heads(const Config& config, const DecoderDefaults& defaults, int hidden_size) {
  const int heads =
      config.integer("num_attention_heads", 1, kMaxHeads).value_or(defaults.num_attention_heads);
  constexpr std::string_view kKvHeads = "num_key_value_heads";
  const int kv_heads = config.integer(kKvHeads, 1, kMaxHeads)
                           .value_or(config.is_explicit_null(kKvHeads)
                                         ? heads
                                         : defaults.num_key_value_heads.value_or(heads));
  if (heads % kv_heads != 0) {
    config.refuse(kKvHeads, fmt::format("It must divide num_attention_heads, which is {}.", heads));
  }

  std::optional<int> head_dim = config.integer("head_dim", 2, kMaxHeadSize);
  if (!head_dim) head_dim = defaults.head_dim;
  if (head_dim && *head_dim % 2 != 0) config.refuse("head_dim", "It must be even.");
  if (!head_dim && (hidden_size % (2 * heads) != 0 || hidden_size / heads > kMaxHeadSize)) {
    config.refuse("num_attention_heads",
                  fmt::format("It must cut hidden_size, which is {}, into heads of an even size "
                              "up to {}.",
                              hidden_size, kMaxHeadSize));
  }
  return {.heads = heads, .kv_heads = kv_heads, .head_dim = head_dim.value_or(hidden_size / heads)};
}

std::vector<TokenId> read_eos(const Config& config, std::optional<TokenId> usual, int vocab_size) {
  constexpr std::string_view kKey = "eos_token_id";
  const Settings& holder = config.has(kKey) ? config : config.whole;
  std::vector<TokenId> ids = holder.integers(kKey, -1, INT_MAX);
  if (usual && !holder.has(kKey) && !holder.is_explicit_null(kKey)) ids.push_back(*usual);
  // Transformers accepts ids that the model can never produce.
  std::erase_if(ids, [&](TokenId id) { return id < 0 || id >= vocab_size; });
  return ids;
}

LayerLayout name_layer(const std::string& name, AttentionLayout attention,
                       const Architecture& model) {
  attention.module = name + ".self_attn";
  attention.query = attention.module + ".q_proj";
  attention.key = attention.module + ".k_proj";
  attention.value = attention.module + ".v_proj";
  attention.output = attention.module + ".o_proj";
  return {
      .name = name,
      .mixer_branch = {norm_like_final(model, name + ".input_layernorm.weight")},
      .mixer = std::move(attention),
      .feed_forward_branch = {norm_like_final(model, name + ".post_attention_layernorm.weight")},
      .feed_forward = usual_mlp(name + ".mlp", model.intermediate_size)};
}

}  // namespace

Architecture read_decoder(const Config& config, const DecoderDefaults& defaults) {
  refuse_other_activations(config, defaults.activation);
  const auto epsilon =
      static_cast<float>(config.number("rms_norm_eps", 1e-30, 1).value_or(defaults.rms_norm_eps));
  Architecture model = {
      .path = config.path,
      .dtype = read_dtype(config.has("dtype") || config.has("torch_dtype") ? config : config.whole),
      .vocab_size = config.size("vocab_size", kMaxVocabulary, defaults.vocab_size),
      .hidden_size = config.size("hidden_size", kMaxHidden, defaults.hidden_size),
      .embedding = "model.embed_tokens",
      .final_norm = {"model.norm.weight", epsilon, defaults.gain_offset},
      .head = "lm_head"};
  if (defaults.intermediate_size > 0) {
    model.intermediate_size =
        read_mlp_width(config, "intermediate_size", model.hidden_size, defaults.intermediate_size);
  }
  model.eos_token_ids = read_eos(config, defaults.eos_token_id, model.vocab_size);
  constexpr std::string_view kTied = "tie_word_embeddings";
  model.tie_word_embeddings =
      config.whole.flag(kTied) == true || config.flag(kTied).value_or(defaults.tie_word_embeddings);

  AttentionLayout attention = read_heads(config, defaults, model.hidden_size);
  const int positions =
      config.size("max_position_embeddings", kMaxPositions, defaults.max_position_embeddings);
  model.max_position_embeddings = positions;
  if (defaults.rope != RopeDialect::kByLayerType) {
    attention.rope = read_rope_config(config, attention.head_dim, positions, defaults);
    model.max_position_embeddings = static_cast<int>(
        std::clamp<double>(scaled_positions(*attention.rope, positions), positions, kMaxPositions));
  }
  const int layers = config.size("num_hidden_layers", kMaxLayers, defaults.num_hidden_layers);
  for (int index = 0; index < layers; ++index) {
    model.layers.push_back(name_layer(fmt::format("model.layers.{}", index), attention, model));
    model.layers.back().mlp().activation = defaults.activation;
  }
  return model;
}

LayerLayout usual_layer(const std::string& name, const Architecture& model) {
  return name_layer(name, model.attention(), model);
}

MlpLayout usual_mlp(const std::string& module, int width) {
  return {module + ".gate_proj", module + ".up_proj", module + ".down_proj", width};
}

int read_mlp_width(const Config& config, std::string_view key, int hidden_size, int otherwise) {
  const int width = config.size(key, kMaxMlpWidth, otherwise);
  check_product(config.path, fmt::format("2 * {} * hidden_size", key),
                int64_t{2} * width * hidden_size);
  return width;
}

void read_attention_bias(const Config& config, Architecture& model) {
  const bool bias = config.flag("attention_bias") == true;
  for (LayerLayout& layer : model.layers) {
    layer.attention().qkv_bias = layer.attention().output_bias = bias;
  }
}

void read_mlp_bias(const Config& config, Architecture& model) {
  const bool bias = config.flag("mlp_bias") == true;
  for (LayerLayout& layer : model.layers) layer.mlp().bias = bias;
}

NormLayout norm_like_final(const Architecture& model, std::string gains) {
  return {std::move(gains), model.final_norm.epsilon, model.final_norm.gain_offset};
}

void add_head_norms(const Architecture& model, LayerLayout& layer) {
  AttentionLayout& attention = layer.attention();
  attention.query_norm = norm_like_final(model, attention.module + ".q_norm.weight");
  attention.key_norm = norm_like_final(model, attention.module + ".k_norm.weight");
}

void add_post_norms(const Architecture& model, LayerLayout& layer) {
  layer.mixer_branch.post_norm =
      norm_like_final(model, layer.name + ".post_attention_layernorm.weight");
  layer.feed_forward_branch.post_norm =
      norm_like_final(model, layer.name + ".post_feedforward_layernorm.weight");
}

void leave_out_towers(const Config& config, std::string_view keys,
                      std::initializer_list<std::string> modules, Architecture& model) {
  config.ignore(keys);
  config.whole.ignore(keys);
  for (const std::string& module : modules) {
    model.unused_modules.insert(model.unused_modules.end(), {module, "model." + module});
  }
}

}  // namespace octavo
