// POST /v1/chat/completions.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "server/chat_job.h"
#include "server/field_rules.h"
#include "server/openai/chat_body.h"
#include "server/openai/openai_format.h"

namespace octavo {
namespace {

using enum Segment::Kind;

constexpr std::string_view kChatFields[] = {"messages",
                                            "max_completion_tokens",
                                            "top_logprobs",
                                            "tools",
                                            "tool_choice",
                                            "parallel_tool_calls",
                                            "reasoning_effort",
                                            "add_generation_prompt",
                                            "continue_final_message",
                                            "modalities",
                                            "prompt_cache_options"};

std::optional<int> read_chat_logprobs(const JsonField& body, int max_logprobs) {
  const int top_count = body["top_logprobs"].as_int(0, max_logprobs).value_or(0);
  if (body["logprobs"].as_bool().value_or(false)) return top_count;
  if (top_count > 0) body["top_logprobs"].fail("needs `logprobs` to be true");
  return std::nullopt;
}

Json call_json(const std::string& name, const std::string& arguments) {
  Json call;
  call["id"] = random_id("chatcmpl-tool-");
  call["type"] = "function";
  call["function"]["name"] = name;
  call["function"]["arguments"] = arguments;
  return call;
}

void add_text(const Piece& piece, Json& message) {
  if (std::string content = piece.text(); !content.empty()) message["content"] = std::move(content);
  // Clients know one name or the other.
  if (const std::string reasoning = piece.text(kReasoning); !reasoning.empty()) {
    message["reasoning"] = reasoning;
    message["reasoning_content"] = reasoning;
  }
}

Json whole_message(const Piece& piece) {
  Json message;
  message["role"] = "assistant";
  message["content"] = piece.calls > 0 || piece.usage.reasoning_tokens > 0 ? Json() : Json("");
  add_text(piece, message);
  for (const Segment& segment : piece.segments) {
    if (segment.kind == kCall)
      message["tool_calls"].push_back(call_json(segment.name, segment.text));
  }
  return message;
}

class ChatFormat final : public OpenAiFormat {
 public:
  ChatFormat(const Call& call, const GenerationOptions& options)
      : OpenAiFormat(call, options, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        names_its_tool_(!call.body["tool_choice"].is_string() &&
                        call.body["tool_choice"]["function"].present()) {}

  std::string whole(const Job& job, std::span<const Piece> choices, Usage usage) override {
    Json reply = whole_reply(usage);
    if (job.options.return_token_ids) reply["prompt_token_ids"] = job.prompts.front();
    if (const auto top_count = job.options.request.prompt_logprobs) {
      reply["prompt_logprobs"] = logprobs().for_prompt(choices.front().prompt_logprobs, *top_count);
    }
    for (const Piece& piece : choices) {
      reply["choices"].emplace_back(chat_choice(job, piece))["message"] = whole_message(piece);
    }
    return dump_json(reply);
  }

  std::string events(const Job& job, const Piece& piece) override {
    // Load clients time the first token by the first chunk, so the role waits for that token.
    std::string events = piece.earlier_tokens == 0 ? role_event(job, piece) : "";
    Json delta = Json::object();
    add_text(piece, delta);
    size_t begun = piece.begun_calls - std::ranges::count_if(piece.segments, &Segment::starts_call);
    for (const Segment& segment : piece.segments) {
      if (segment.kind != kCall) continue;
      // Clients expect a call's name and its arguments in deltas of their own.
      if (segment.starts_call()) {
        delta["tool_calls"].emplace_back(call_json(segment.name, ""))["index"] = begun++;
        events += early_event(job, piece.choice, piece.usage, std::exchange(delta, Json::object()));
      }
      Json& arguments = delta["tool_calls"].emplace_back();
      arguments["index"] = begun - 1;
      arguments["function"]["arguments"] = segment.text;
    }
    if (delta.empty() && piece.begun_calls == 0) delta["content"] = "";
    Json json = chunk(job, piece.usage);
    json["choices"].emplace_back(chat_choice(job, piece))["delta"] = std::move(delta);
    return events + event(json);
  }

 private:
  Json chat_choice(const Job& job, const Piece& piece) const {
    Json json = choice(job, piece);
    if (piece.finish_reason == FinishReason::kStop && piece.calls > 0 && !names_its_tool_) {
      json["finish_reason"] = "tool_calls";
    }
    json["logprobs"] = job.options.request.logprobs ? logprobs().for_chat(piece.logprobs) : Json();
    return json;
  }

  std::string role_event(const Job& job, const Piece& piece) const {
    const Usage usage{piece.usage.prompt_tokens, piece.usage.cached_tokens};
    return early_event(job, piece.choice, usage, {{"role", "assistant"}, {"content", ""}});
  }

  // A chunk that comes before the one with a piece's tokens.
  std::string early_event(const Job& job, size_t index, Usage usage, Json delta) const {
    Json json = chunk(job, usage);
    if (job.options.return_token_ids && delta.contains("role")) {
      json["prompt_token_ids"] = job.prompts.front();
    }
    Json& opening = json["choices"].emplace_back();
    opening["index"] = index;
    opening["delta"] = std::move(delta);
    opening["logprobs"] = nullptr;
    opening["finish_reason"] = nullptr;
    return event(json);
  }

  // Such a call finishes with `stop`, as in OpenAI's and vLLM's replies.
  bool names_its_tool_;
};

}  // namespace

void answer_chat_completion(const Call& call) {
  const JsonField& body = call.body;
  const RouteSettings& settings = call.model.settings;
  check_fields(body, {shared_fields(), completion_fields(), template_fields(), kChatFields});
  for (const JsonField& modality : body["modalities"].elements()) {
    if (modality.as_string() != "text") modality.fail_type("'text'");
  }
  if (body["echo"].as_bool().value_or(false)) {
    body["echo"].fail("is not supported for chat. Use /v1/completions");
  }
  GenerationOptions options = read_generation_options(body, call.model);
  read_completion_options(body, settings.max_logprobs, options);
  options.request.logprobs = read_chat_logprobs(body, settings.max_logprobs);
  const JsonField newer_limit = body["max_completion_tokens"];
  Job job = make_chat_job(read_chat_body(body, call.model), std::move(options),
                          newer_limit.present() ? newer_limit : body["max_tokens"], call.model);
  auto format = std::make_unique<ChatFormat>(call, job.options);
  generate(call, std::move(job), std::move(format));
}

}  // namespace octavo
