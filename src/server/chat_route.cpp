// POST /v1/chat/completions.
#include <nlohmann/json.hpp>

#include "checkpoint/generation_config.h"
#include "engine/engine.h"
#include "server/conversation.h"
#include "server/openai_format.h"

namespace octavo {
namespace {

class ChatFormat final : public OpenAiFormat {
 public:
  ChatFormat(const Call& call, const GenerationOptions& options)
      : OpenAiFormat(call, options, {"chatcmpl", "chat.completion", "chat.completion.chunk"}) {}

  std::string whole(const Job& job, std::span<const Piece> choices, Usage usage) override {
    Json reply = whole_reply(usage);
    if (job.options.return_token_ids) reply["prompt_token_ids"] = job.prompts.front();
    if (const auto top_count = job.options.request.prompt_logprobs) {
      reply["prompt_logprobs"] = logprobs().for_prompt(choices.front().prompt_logprobs, *top_count);
    }
    for (const Piece& piece : choices) {
      reply["choices"].emplace_back(chat_choice(job, piece, "message"))["message"]["role"] =
          "assistant";
    }
    return dump_json(reply);
  }

  std::string events(const Job& job, const Piece& piece) override {
    // Load clients time the first token by the first chunk, so the role waits for that token.
    const std::string role = piece.earlier_tokens == 0 ? role_event(job, piece.choice) : "";
    Json json = chunk(job, usage_after(job, piece));
    json["choices"].push_back(chat_choice(job, piece, "delta"));
    return role + event(json);
  }

 private:
  Json chat_choice(const Job& job, const Piece& piece, const char* message_key) const {
    Json json = choice(job, piece);
    json[message_key]["content"] = piece.text;
    json["logprobs"] = job.options.request.logprobs ? logprobs().for_chat(piece.logprobs) : Json();
    return json;
  }

  std::string role_event(const Job& job, size_t index) const {
    Json json = chunk(job, {.prompt_tokens = job.prompts.front().size()});
    if (job.options.return_token_ids) json["prompt_token_ids"] = job.prompts.front();
    Json& opening = json["choices"].emplace_back();
    opening["index"] = index;
    opening["delta"]["role"] = "assistant";
    opening["delta"]["content"] = "";
    opening["logprobs"] = nullptr;
    opening["finish_reason"] = nullptr;
    return event(json);
  }
};

void refuse_unbuilt_chat_fields(const JsonField& body) {
  if (body["echo"].as_bool().value_or(false)) {
    body["echo"].fail("is not supported for chat. Use /v1/completions");
  }
  if (!body["include_reasoning"].as_bool().value_or(true)) {
    body["include_reasoning"].fail("cannot be false yet: reasoning is part of `content`");
  }
  const JsonField choice = body["tool_choice"];
  const std::string mode = choice.is_string() ? *choice.as_string()
                           : choice.present() ? ""
                                              : "auto";
  if (mode == "none" || (mode == "auto" && body["tools"].unused())) return;
  choice.fail(
      "must be 'none', since tool calls are not parsed yet. The model then sees `tools`, and its "
      "output comes as text");
}

std::optional<int> read_chat_logprobs(const JsonField& body) {
  const int top_count = body["top_logprobs"].as_int(0, kMaxTopLogprobs).value_or(0);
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

}  // namespace

void answer_chat_completion(const Call& call) {
  Engine& engine = call.model.engine;
  refuse_unbuilt_chat_fields(call.body);
  Job job{.options = read_generation_options(call.body, engine.default_sampling(),
                                             engine.max_model_len())};
  job.options.request.max_tokens = read_chat_max_tokens(call.body, engine);
  job.options.request.logprobs = read_chat_logprobs(call.body);
  truncate_prompt(job.prompts.emplace_back(encode_conversation(call.body, engine)), job.options);
  auto format = std::make_unique<ChatFormat>(call, job.options);
  generate(engine, std::move(job), std::move(format), call.exchange);
}

}  // namespace octavo
