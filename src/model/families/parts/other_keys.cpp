#include <algorithm>

#include "model/families/parts/family.h"

namespace octavo {
namespace {

// These are read elsewhere, or not where another key outranks them.
constexpr std::string_view kReadOtherwise =
    "model_type architectures dtype torch_dtype original_max_position_embeddings rope_theta "
    "rope_parameters rope_scaling tie_word_embeddings eos_token_id quantization_config "
    "compression_config transformers_weights auto_map";

// They concern training, other heads, what a call returns, or how another program runs the model.
constexpr std::string_view kHarmless =
    "_name_or_path name_or_path _commit_hash transformers_version transformers.js_config "
    "unsloth_fixed unsloth_version is_llama_config bos_token_id pad_token_id sep_token_id "
    "initializer_range attention_dropout pretraining_tp gradient_checkpointing use_cache "
    "return_dict output_attentions output_hidden_states chunk_size_feed_forward id2label label2id "
    "num_labels problem_type attn_implementation _attn_implementation "
    "_attn_implementation_autoset experts_implementation fusion_config rope_interleaved use_mrope "
    "is_matryoshka matryoshka_dimensions";

constexpr UnbuiltKey kUnbuilt[] = {
    {"is_causal", "Attention that sees later tokens", "[true]"},
    {"is_encoder_decoder", "An encoder", "[false]"},
    {"attention_chunk_size", "Attention in chunks"},
    {"per_layer_config", "A config for each layer", "[{}]"},
    {"configuration_files", "A config for each version of Transformers", "[[]]"},
    {"logit_scale", "A scale on the logits", "[1]"},
    {"layer_scale", "A scale on each layer's output", "[false]"},
    {"llama_4_scaling", "Scaling queries by their position"},
};

// A classifier or reward model shares its model_type with the language model.
void refuse_other_heads(const Settings& settings) {
  for (const std::string& name : settings.texts("architectures")) {
    if (name.ends_with("Classification") || name.ends_with("QuestionAnswering") ||
        name.ends_with("RewardModel")) {
      settings.refuse("architectures", "Only models that generate text are supported.");
    }
  }
}

bool has_own_code(const Settings& config) {
  const std::optional<Settings> classes = config.object("auto_map");
  return classes && (classes->has("AutoModelForCausalLM") || classes->has("AutoModel") ||
                     classes->has("AutoModelForImageTextToText"));
}

}  // namespace

void check_other_keys(const Config& config) {
  refuse_other_heads(config.whole);
  std::vector<Settings> levels = {config.whole};
  if (config.path_of("") != config.whole.path_of("")) levels.push_back(config);
  for (const Settings& level : levels) {
    level.ignore(kReadOtherwise);
    level.ignore(kHarmless);
    for (const UnbuiltKey& key : kUnbuilt) {
      const bool is_unread = std::ranges::count(level.unread_keys(), key.name) > 0;
      if (is_unread) refuse_unbuilt_keys(level, {&key, 1}, kWouldAnswerOtherwise);
    }
    const std::vector<std::string> unknown = level.unread_keys();
    if (!unknown.empty() && has_own_code(config.whole)) {
      level.refuse(
          unknown.front(),
          "The model's own code, which 'auto_map' names, may act on that key, and is "
          R"(never run. To do without the code, add --hf-overrides '{"auto_map": null}'.)");
    }
    warn_of_unread_keys(level);
  }
}

}  // namespace octavo
