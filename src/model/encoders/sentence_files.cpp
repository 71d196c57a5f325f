#include "model/encoders/sentence_files.h"

#include <climits>

#include "base/text_file.h"
#include "checkpoint/known_keys.h"
#include "checkpoint/model_source.h"
#include "model/encoders/bert.h"

namespace octavo {
namespace {

constexpr UnbuiltKey kUnbuiltInModules[] = {
    {"processing_kwargs", "Passing options to the tokenizer", "[{}]"},
    {"processor_kwargs", "Passing options to the tokenizer", "[{}]"},
    {"tokenizer_args", "Passing options to the tokenizer", "[{}]"},
    {"config_kwargs", "Replacing the config's keys from here", "[{}]"},
    {"config_args", "Replacing the config's keys from here", "[{}]"},
    {"query_expansion", "Expanding queries"},
};

void require_text(const Settings& settings, std::string_view key, std::string_view wanted) {
  if (settings.text(key).value_or(std::string(wanted)) != wanted)
    settings.refuse(key, fmt::format("For this kind of model, only {} is supported.", wanted));
}

void read_transformer_module(const Settings& module, bool scores, SentenceSettings& settings) {
  refuse_unbuilt_keys(module, kUnbuiltInModules, "Without it the results would differ.");
  require_text(module, "transformer_task",
               scores ? "sequence-classification" : "feature-extraction");
  require_text(module, "module_output_name", scores ? "scores" : "token_embeddings");
  if (const auto inputs = module.object("modality_config")) {
    if (inputs->has("message")) {
      inputs->refuse("message",
                     "The model then reads each text through its chat template, which is not "
                     "supported. Remove the key, and send the rendered text.");
    }
    if (const auto text = inputs->object("text")) {
      require_text(*text, "method", "forward");
      require_text(*text, "method_output_name", scores ? "logits" : "last_hidden_state");
    }
  }
  if (const auto tokens = module.integer("max_seq_length", 1, INT_MAX))
    settings.max_tokens = tokens;
  settings.lower_case = module.flag("do_lower_case").value_or(false);
  module.ignore("unpad_inputs");
  warn_of_unread_keys(module);
}

void read_whole_model(const Settings& model, bool scores, SentenceSettings& settings) {
  const std::optional<std::string> name = model.text("default_prompt_name");
  const std::optional<Settings> prompts = model.object("prompts");
  if (name && prompts) settings.prompt = prompts->text(*name).value_or("");
  if (!scores) settings.kept_dimensions = model.integer("truncate_dim", 1, INT_MAX);
  if (scores && model.has("activation_fn"))
    settings.score_is_sigmoid = names_sigmoid(model, "activation_fn");
  if (model.is_among("similarity_fn_name", R"(["cosine"])")) model.ignore("similarity_fn_name");
  model.ignore("__version__ model_type keep_in_fp32_modules");
  warn_of_unread_keys(model);
}

}  // namespace

SentenceSettings read_sentence_settings(ModelSource& source, bool scores) {
  SentenceSettings settings;
  if (const auto path = source.find("tokenizer_config.json")) {
    const Settings tokenizer = Settings::read(*path);
    // Transformers writes 1e30 for no limit.
    if (const auto tokens = tokenizer.number("model_max_length", 1, 1e300))
      settings.max_tokens = static_cast<int>(std::min<double>(*tokens, INT_MAX));
    settings.keeps_end = tokenizer.text("truncation_side") == "left";
  }
  const auto modules = source.find(kModulesFile);
  if (!modules) return settings;
  if (scores) {
    for (const Settings& module : Settings::parse_list(read_text_file(*modules), *modules)) {
      if (!module.text("type").value_or("").ends_with(".Transformer") || module.is_set("path"))
        module.refuse("type", "Of a cross-encoder, only a Transformer at the top is run.");
    }
  }
  if (const auto path = source.find("config_sentence_transformers.json"))
    read_whole_model(Settings::read(*path), scores, settings);
  if (const auto path = source.find("sentence_bert_config.json"))
    read_transformer_module(Settings::read(*path), scores, settings);
  return settings;
}

}  // namespace octavo
