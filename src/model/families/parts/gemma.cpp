#include "model/families/parts/gemma.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace octavo {

Architecture read_gemma(const Config& config, DecoderDefaults defaults) {
  constexpr UnbuiltKey kUnbuiltInGemma[] = {
      {"attn_logit_softcapping", "A soft cap on attention scores"},
      {"use_bidirectional_attention", "Attention that sees later tokens", R"([false, "vision"])"}};
  refuse_unbuilt_keys(config, kUnbuiltInGemma, kWouldAnswerOtherwise);
  config.ignore("cache_implementation");
  defaults.hidden_size = 2304;
  defaults.intermediate_size = 9216;
  defaults.num_attention_heads = 8;
  defaults.num_key_value_heads = 4;
  defaults.head_dim = 256;
  defaults.max_position_embeddings = 131072;
  defaults.eos_token_id = 1;
  defaults.tie_word_embeddings = true;
  defaults.activation = Activation::kGelu;
  defaults.rope = RopeDialect::kByLayerType;
  Architecture model = read_decoder(config, defaults);
  // Beside a vision tower, the token that ends a turn is listed only there.
  for (const TokenId id : config.whole.integers("eos_token_id", -1, INT32_MAX)) {
    const bool is_new = std::ranges::count(model.eos_token_ids, id) == 0;
    if (is_new && id >= 0 && id < model.vocab_size) model.eos_token_ids.push_back(id);
  }
  read_attention_bias(config, model);
  model.embedding_scale = std::sqrt(model.hidden_size);
  model.logit_cap = config.number("final_logit_softcapping", 1e-3, 1e6).value_or(0);
  for (LayerLayout& layer : model.layers) {
    layer.feed_forward_branch.norm->gains = layer.name + ".pre_feedforward_layernorm.weight";
    add_post_norms(model, layer);
    add_head_norms(model, layer);
  }
  return model;
}

FullLayers read_per_layer_config(const Config& config, const Architecture& model) {
  constexpr std::string_view kKey = "per_layer_config";
  const FullLayers usual = {model.attention().head_dim, model.attention().kv_heads};
  std::vector<FullLayers> sizes(model.layers.size(), usual);
  const Settings all = *config.object(kKey);
  for (const std::string& key : all.unread_keys()) {
    size_t index = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), index);
    const Settings own = *all.object(key);
    const FullLayers stated = {own.size("head_dim", kMaxHeadSize, usual.head_dim),
                               own.size("num_key_value_heads", kMaxHeads, usual.kv_heads)};
    if (error != std::errc() || *end != '\0' || index >= sizes.size() ||
        !own.unread_keys().empty()) {
      all.refuse(key, "Only a layer's head_dim and num_key_value_heads may be set.");
    }
    sizes[index] = stated;
  }
  for (size_t index = 0; index < sizes.size(); ++index) {
    if (sizes[index] == (model.layers[index].find_attention()->window > 0 ? usual : sizes.back()))
      continue;
    config.refuse(kKey,
                  "It must give all layers with full attention the same sizes, and others none.");
  }
  return sizes.back();
}

}  // namespace octavo
