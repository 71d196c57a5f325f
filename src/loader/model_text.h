#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/history.h"
#include "checkpoint/generation_config.h"
#include "loader/engine_options.h"
#include "text/chat_template.h"
#include "text/output/template_traits.h"
#include "text/tokenizer.h"

namespace octavo {

struct Conversation;
struct ModelPlan;

// Null unless --tokenizer names another place than the model.
std::unique_ptr<ModelSource> open_own_tokenizer(const SourceOptions& options);

// All of a model but its weights: tokenizer, template, stop tokens and sampling defaults.
class ModelText {
 public:
  ModelText(const SourceOptions& options, const ModelPlan& plan);

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  // With the template that is in use.
  const TokenizerConfig& tokenizer_config() const { return tokenizer_config_; }
  bool has_chat_template() const { return chat_template_.has_value(); }
  // Throws an InputError if there is none.
  const ChatTemplate& chat_template() const;
  // Without any parser that a flag names.
  const TemplateTraits& traits() const { return traits_; }
  // Throws an InputError.
  MarkedText render_chat(Conversation conversation) const;
  // What that does to a conversation before the template sees it, under other traits.
  void fit(Conversation& conversation, const TemplateTraits& traits) const;
  const GenerationConfig& generation_config() const { return generation_config_; }
  // Those of the tokenizer and both configs, the main one first.
  const std::vector<TokenId>& eos_token_ids() const { return eos_token_ids_; }

 private:
  void load_chat_template(const SourceOptions& options);

  std::optional<Tokenizer> tokenizer_;
  TokenizerConfig tokenizer_config_;
  std::optional<ChatTemplate> chat_template_;
  HistoryRules history_rules_;
  TemplateTraits traits_;
  std::string why_no_template_ = "The model has no chat template.";
  GenerationConfig generation_config_;
  std::vector<TokenId> eos_token_ids_;
};

}  // namespace octavo
