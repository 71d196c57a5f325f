#include "server/chat_job.h"

#include "checkpoint/generation_config.h"
#include "engine/engine.h"
#include "server/chat_prompt.h"
#include "server/left_out.h"
#include "text/tokenizer.h"

namespace octavo {
namespace {

std::optional<int> read_chat_max_tokens(const JsonField& field, const Engine& engine) {
  if (field.present()) return read_max_tokens(field, 1, engine.max_model_len());
  const std::optional<int> model_default = engine.generation_config().max_new_tokens;
  return model_default < engine.max_model_len() ? model_default : std::nullopt;
}

std::shared_ptr<const Grammar> make_grammar(const std::optional<AnswerFormat>& format,
                                            CallableTools& choice, const ServedModel& model) {
  const bool forced = choice.tools && choice.tools->forced;
  if (format && !format->only_for_content) {
    if (forced) {
      throw RequestError(format->field, fmt::format("`{}` cannot be used with a forced tool call.",
                                                    format->field));
    }
    return compile(*format, model);
  }
  if (forced || !format) {
    const std::optional<AnswerFormat> calls = format_of_calls(choice);
    return calls ? compile(*calls, model) : nullptr;
  }
  // Alone first, so that a fault in it is not blamed on the tools.
  std::shared_ptr<const Grammar> content = compile(*format, model);
  if (!choice.tools) return content;
  choice.tools->forced = true;
  AnswerFormat either = *format_of_calls(choice);
  either.spec = {GrammarSpec::Kind::kAnyOf, {}, {format->spec, either.spec}};
  return compile(either, model);
}

// The parser would never see a tag that is skipped.
bool has_special_tag(const ParserOptions& parser, const Tokenizer& tokenizer) {
  const auto is_special = [&](std::string_view tag) {
    const std::optional<TokenId> token = tokenizer.find_token(tag);
    return token && tokenizer.is_special(*token);
  };
  return (parser.start != AnswerStart::kContent && is_special(tags_of(parser.reasoning).close)) ||
         (parser.tools && is_special(tags_of(parser.tools->format).open));
}

// For a model that decides by itself whether to reason.
std::optional<ReasoningRule> rule_if_opened(Tags tags, std::optional<int> budget,
                                            const Tokenizer& tokenizer) {
  const std::optional<TokenId> first = tokenizer.find_token(tags.opening_token());
  if (!first) {
    if (budget) leave_out_field("thinking_token_budget");
    return std::nullopt;
  }
  std::vector<TokenId> opening = tokenizer.encode(tags.open.substr(tags.opening_token().size()),
                                                  {.add_special_tokens = false, .goes_on = true});
  opening.insert(opening.begin(), *first);
  return ReasoningRule{std::string(tags.close), budget, std::move(opening)};
}

}  // namespace

Job make_chat_job(ChatRequest chat, GenerationOptions options, const JsonField& max_tokens,
                  const ServedModel& model) {
  const Engine& engine = model.engine;
  const JsonField body = chat.body;
  Job job{.options = std::move(options),
          .include_reasoning = body["include_reasoning"].as_bool().value_or(true)};
  Request& request = job.options.request;
  request.max_tokens = read_chat_max_tokens(max_tokens, engine);
  std::optional<int> budget = body["thinking_token_budget"].as_int(-1);
  if (budget == -1) budget.reset();
  if (chat.thinking_budget) budget = chat.thinking_budget;

  CallableTools choice =
      find_callable_tools(chat.tool_choice, chat.conversation.tools, model.traits, body);
  const std::optional<AnswerFormat> format = read_answer_format(body, chat.response_format);
  const bool thinking_is_off = chat.conversation.thinking_is_off();
  ChatPrompt prompt = encode_prompt(std::move(chat), model);
  request.images = std::move(prompt.images);
  truncate_prompt(job.prompts.emplace_back(std::move(prompt.tokens)), job.options);
  request.grammar = make_grammar(format, choice, model);
  job.parser = {prompt.answer_start, std::move(choice.tools),
                model.traits.format.reasoning.value_or(ReasoningFormat::kQwen3),
                job.options.stream};
  if (job.parser.start == AnswerStart::kReasoning) {
    request.reasoning = {.end_marker = std::string(tags_of(job.parser.reasoning).close),
                         .budget_tokens = budget};
  } else if (job.parser.start == AnswerStart::kEither) {
    // Many models that never reason have inherited a template with Qwen's tags.
    const bool reasons_before_format =
        job.parser.reasoning != ReasoningFormat::kQwen3 && !thinking_is_off;
    if (request.grammar ? reasons_before_format : budget.has_value())
      request.reasoning = rule_if_opened(tags_of(job.parser.reasoning), budget, engine.tokenizer());
  }
  if (has_special_tag(job.parser, engine.tokenizer())) request.text.skip_special_tokens = false;
  return job;
}

}  // namespace octavo
