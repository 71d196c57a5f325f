#include "server/chat_job.h"

#include "base/excerpt.h"
#include "checkpoint/generation_config.h"
#include "engine/engine.h"
#include "server/answer_format.h"
#include "server/conversation.h"
#include "text/output/call_grammar.h"
#include "text/tokenizer.h"

namespace octavo {
namespace {

std::optional<int> read_logprobs(const JsonField& body, int max_logprobs) {
  const int top_count = body["top_logprobs"].as_int(0, max_logprobs).value_or(0);
  if (body["logprobs"].as_bool().value_or(false)) return top_count;
  if (top_count > 0) body["top_logprobs"].fail("needs `logprobs` to be true");
  return std::nullopt;
}

std::optional<int> read_chat_max_tokens(const JsonField& body, const Engine& engine) {
  for (const char* name : {"max_completion_tokens", "max_tokens"}) {
    if (body[name].present()) return read_max_tokens(body[name], 1, engine.max_model_len());
  }
  const std::optional<int> model_default = engine.generation_config().max_new_tokens;
  return model_default < engine.max_model_len() ? model_default : std::nullopt;
}

struct ToolChoice {
  // Nothing if the answer is not searched for calls.
  std::optional<ToolSet> tools;
  // Of the tool that must be called, if there is one.
  std::string name;
};

ToolChoice read_tool_choice(const JsonField& body, const std::shared_ptr<const Json>& definitions,
                            std::optional<ToolFormat> format) {
  const JsonField field = body["tool_choice"];
  const bool is_named = field.present() && !field.is_string();
  const std::string mode = is_named ? "required" : field.as_string().value_or("auto");
  if (mode != "none" && mode != "auto" && mode != "required") {
    field.fail_type("'none', 'auto', 'required' or a function");
  }
  const bool parallel = body["parallel_tool_calls"].as_bool().value_or(true);
  if (mode == "none" || (mode == "auto" && !definitions)) return {};
  if (!definitions) field.fail("asks for a call, so it needs `tools`");
  if (!format) {
    body["tools"].fail(
        "cannot be called, since the model's chat template writes calls in no format that is "
        "known. Start the server with --chat-template or --tool-call-parser");
  }
  ToolChoice choice{ToolSet{*format, definitions, mode == "required", parallel}};
  if (!is_named) return choice;
  if (field["type"].as_string().value_or("function") != "function") {
    field["type"].fail_type("'function'");
  }
  choice.name = field["function"].required()["name"].required_string();
  if (find_parameters(*choice.tools, choice.name) == nullptr) {
    field.fail(fmt::format("names {}, which is not in `tools`", quoted_excerpt(choice.name)));
  }
  return choice;
}

AnswerFormat format_of_calls(const ToolChoice& choice) {
  try {
    return {call_grammar(*choice.tools, choice.name), "tools"};
  } catch (const InputError& error) {
    refuse_format("tools", error);
  }
}

// A response format is for content, so it leaves the model free to call a tool instead.
// `structured_outputs` is for the whole answer.
std::shared_ptr<const Grammar> read_grammar(const JsonField& body, ToolChoice& choice,
                                            const Engine& engine) {
  const std::optional<AnswerFormat> format = read_answer_format(body);
  const bool forced = choice.tools && choice.tools->forced;
  if (!body["structured_outputs"].unused()) {
    if (forced) body["structured_outputs"].fail("cannot be used with a forced tool call");
    return compile(*format, engine);
  }
  if (forced) return compile(format_of_calls(choice), engine);
  if (!format) return nullptr;
  // Alone first, so that a fault in it is not blamed on the tools.
  std::shared_ptr<const Grammar> content = compile(*format, engine);
  if (!choice.tools) return content;
  choice.tools->forced = true;
  AnswerFormat either = format_of_calls(choice);
  either.spec = {GrammarSpec::Kind::kAnyOf, {}, {format->spec, either.spec}};
  return compile(either, engine);
}

// The parser would never see a tag that is skipped.
bool has_special_tag(const ParserOptions& parser, const Tokenizer& tokenizer) {
  const auto is_special = [&](std::string_view tag) {
    const std::optional<TokenId> token = tokenizer.find_token(tag);
    return token && tokenizer.is_special(*token);
  };
  return (parser.start != AnswerStart::kContent && is_special(kThinkClose)) ||
         (parser.tools && is_special(kCallOpen));
}

}  // namespace

Job read_chat_job(const JsonField& body, const ServedModel& model) {
  const Engine& engine = model.engine;
  if (body["echo"].as_bool().value_or(false)) {
    body["echo"].fail("is not supported for chat. Use /v1/completions");
  }
  Job job{.options = read_generation_options(body, model),
          .include_reasoning = body["include_reasoning"].as_bool().value_or(true)};
  Request& request = job.options.request;
  request.max_tokens = read_chat_max_tokens(body, engine);
  request.logprobs = read_logprobs(body, model.settings.max_logprobs);
  std::optional<int> budget = body["thinking_token_budget"].as_int(-1);
  if (budget == -1) budget.reset();

  Conversation conversation = read_conversation(body, model);
  truncate_prompt(job.prompts.emplace_back(std::move(conversation.tokens)), job.options);
  ToolChoice choice = read_tool_choice(body, conversation.tools, model.habits.format.tools);
  request.grammar = read_grammar(body, choice, engine);
  job.parser = {conversation.answer_start, std::move(choice.tools)};
  if (job.parser.start == AnswerStart::kReasoning) {
    request.reasoning = {.end_marker = std::string(kThinkClose), .budget_tokens = budget};
  }
  if (has_special_tag(job.parser, engine.tokenizer())) request.text.skip_special_tokens = false;
  return job;
}

}  // namespace octavo
