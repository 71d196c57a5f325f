#include "loader/model_text.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/text_file.h"
#include "chat/tool_prompt.h"
#include "loader/model_plan.h"

namespace octavo {
namespace {

TemplateSource read_template_flag(const std::string& value) {
  std::error_code ignored;
  const bool is_jinja =
      value.find("{{") != std::string::npos && !std::filesystem::exists(value, ignored);
  if (is_jinja) return {"--chat-template", value};
  TemplateSource source{value, read_text_file(value)};
  if (source.text.find("{{") == std::string::npos) {
    throw_input_error(
        "{}: the file is empty, or is no chat template: it has no {{{{ ... }}}} to print a "
        "message. "
        "Give a Jinja file to --chat-template.",
        value);
  }
  return source;
}

}  // namespace

std::unique_ptr<ModelSource> open_own_tokenizer(const SourceOptions& options) {
  if (options.tokenizer.empty() || options.tokenizer == options.model) return nullptr;
  HubOptions hub = options.hub;
  hub.revision.clear();
  return open_model_source(options.tokenizer, hub);
}

ModelText::ModelText(const SourceOptions& options, const ModelPlan& plan)
    : generation_config_(choose_generation_config(*plan.source, options.generation_config,
                                                  options.override_generation_config)) {
  const std::unique_ptr<ModelSource> own_source = open_own_tokenizer(options);
  ModelSource& source = own_source ? *own_source : *plan.source;
  if (options.load_format == LoadFormat::kDummy && !own_source && !source.find("tokenizer.json")) {
    log_info("{} has no tokenizer.json, so each byte is a token.", source.name());
    tokenizer_ = Tokenizer::of_bytes();
  } else {
    tokenizer_.emplace(source.require("tokenizer.json"));
  }
  tokenizer_config_ =
      read_tokenizer_config([&](const std::string& name) { return source.find(name); });
  load_chat_template(options);
  if (chat_template_) {
    history_rules_ = find_history_rules(*chat_template_);
    traits_ = find_traits(*chat_template_);
  }

  const auto add_eos = [&](TokenId id) {
    const bool is_new = std::ranges::find(eos_token_ids_, id) == eos_token_ids_.end();
    if (is_new && id >= 0 && id < plan.report.architecture.vocab_size) eos_token_ids_.push_back(id);
  };
  if (const auto name = tokenizer_config_.special_tokens.find("eos_token");
      name != tokenizer_config_.special_tokens.end()) {
    add_eos(tokenizer_->find_token(name->second).value_or(-1));
  }
  std::ranges::for_each(generation_config_.eos_token_ids, add_eos);
  std::ranges::for_each(plan.report.architecture.eos_token_ids, add_eos);
}

void ModelText::load_chat_template(const SourceOptions& options) {
  TokenizerConfig& config = tokenizer_config_;
  config.content_as_parts = options.content_as_parts;
  if (!options.chat_template.empty()) {
    config.chat_template = read_template_flag(options.chat_template);
    config.tool_use_template.reset();
    chat_template_.emplace(config);
    return;
  }
  if (!config.chat_template) return;
  // Completions still work without it.
  try {
    chat_template_.emplace(config);
  } catch (const InputError& error) {
    why_no_template_ = error.what();
    log_warning("Chat requests will be refused. {}", why_no_template_);
  }
}

const ChatTemplate& ModelText::chat_template() const {
  if (!chat_template_)
    throw_input_error("{} Give one with --chat-template FILE.", why_no_template_);
  return *chat_template_;
}

MarkedText ModelText::render_chat(Conversation conversation) const {
  fit(conversation, traits_);
  return render(chat_template(), conversation);
}

void ModelText::fit(Conversation& conversation, const TemplateTraits& traits) const {
  write_tools_as_text(traits, conversation);
  fit_history(history_rules_, conversation.messages);
}

}  // namespace octavo
