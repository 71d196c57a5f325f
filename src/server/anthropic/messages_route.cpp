// POST /v1/messages and /v1/messages/count_tokens, in the shapes of Anthropic's API.
#include <nlohmann/json.hpp>
#include <utility>

#include "server/anthropic/messages_request.h"
#include "server/block_format.h"
#include "server/chat_job.h"
#include "server/chat_prompt.h"
#include "server/reasoning_signature.h"
#include "server/reply_id.h"

namespace octavo {
namespace {

using enum Segment::Kind;

// Here `input_tokens` leaves out the cached ones.
Json usage_json(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.completion_tokens}};
}

const char* stop_reason(const Piece& last, size_t max_tokens) {
  if (last.finish_reason == FinishReason::kLength) {
    return last.usage.completion_tokens < max_tokens ? "model_context_window_exceeded"
                                                     : "max_tokens";
  }
  if (last.calls > 0) return "tool_use";
  return std::holds_alternative<std::string>(last.stop_reason) ? "stop_sequence" : "end_turn";
}

// Titles and updates are written by another model, and Anthropic too falls back to omitting them.
bool omits_thinking(const JsonField& display) {
  const std::string mode = display.as_string().value_or("summarized");
  if (mode == "omitted" || mode == "titles" || mode == "updates") return true;
  if (mode != "summarized") display.fail_type("'summarized', 'omitted', 'titles' or 'updates'");
  return false;
}

class MessageFormat final : public BlockFormat {
 public:
  MessageFormat(const Call& call, const Job& job)
      : omits_thinking_(omits_thinking(call.body["thinking"]["display"])),
        max_tokens_(*job.options.request.max_tokens),
        message_{{"id", reply_id(call, "msg_")}, {"type", "message"},
                 {"role", "assistant"},          {"model", call.model.names.front()},
                 {"content", Json::array()},     {"stop_reason", nullptr},
                 {"stop_sequence", nullptr}} {}

  std::string keep_alive_events() override {
    send({{"type", "ping"}});
    return take_events();
  }

  std::string closing_events(const Job& /*job*/, Usage /*usage*/) override {
    send({{"type", "message_stop"}});
    return take_events();
  }

  std::string error_events(const ApiError& error) override {
    return fmt::format("event: error\ndata: {}\n\n", anthropic_error_json(error));
  }

 private:
  void start(const Usage& usage) override {
    message_["usage"] = usage_json({usage.prompt_tokens, usage.cached_tokens});
    send({{"type", "message_start"}, {"message", message_}});
  }

  void open_block(const Segment& segment) override {
    Json& block = message_["content"].emplace_back();
    if (segment.kind == kContent) block = {{"type", "text"}, {"text", ""}};
    if (segment.kind == kReasoning)
      block = {{"type", "thinking"}, {"thinking", ""}, {"signature", ""}};
    if (segment.kind == kCall) {
      block = {{"type", "tool_use"},
               {"id", random_id("toolu_")},
               {"name", segment.name},
               {"input", Json::object()}};
    }
    send({{"type", "content_block_start"}, {"index", index()}, {"content_block", block}});
  }

  void extend_block(const Segment& segment) override {
    if (segment.kind == kContent) send_delta("text_delta", "text", segment.text);
    if (segment.kind == kReasoning && !omits_thinking_) {
      send_delta("thinking_delta", "thinking", segment.text);
    }
    if (segment.kind == kCall) send_delta("input_json_delta", "partial_json", segment.text);
  }

  void close_block(const Segment& segment, bool /*was_cut*/) override {
    Json& block = message_["content"].back();
    if (segment.kind == kContent) block["text"] = segment.text;
    if (segment.ends_call()) block["input"] = parse_json(segment.text, "arguments");
    if (segment.kind == kReasoning) {
      if (!omits_thinking_) block["thinking"] = segment.text;
      // Clients drop reasoning that has no signature from their history.
      block["signature"] = omits_thinking_ ? pack_reasoning(segment.text) : random_id("");
      send_delta("signature_delta", "signature", block["signature"]);
    }
    send({{"type", "content_block_stop"}, {"index", index()}});
  }

  void finish(const Piece& last) override {
    Json delta = {{"stop_reason", stop_reason(last, max_tokens_)}, {"stop_sequence", nullptr}};
    if (delta["stop_reason"] == "stop_sequence") {
      delta["stop_sequence"] = std::get<std::string>(last.stop_reason);
    }
    message_.update(delta);
    message_["usage"] = usage_json(last.usage);
    send({{"type", "message_delta"}, {"delta", delta}, {"usage", message_["usage"]}});
  }

  const Json& reply() const override { return message_; }

  size_t index() const { return message_["content"].size() - 1; }

  void send_delta(const char* type, const char* key, const std::string& text) {
    send({{"type", "content_block_delta"},
          {"index", index()},
          {"delta", {{"type", type}, {key, text}}}});
  }

  bool omits_thinking_;
  size_t max_tokens_;
  Json message_;
};

}  // namespace

void answer_message(const Call& call) {
  const JsonField max_tokens = call.body["max_tokens"].required();
  ChatRequest chat = read_messages_body(call.body, call.model);
  GenerationOptions options = read_generation_options(call.body, call.model);
  if (const JsonField stops = call.body["stop_sequences"]; stops.present()) {
    options.request.text.stop = read_stop_strings(stops);
  }
  try {
    Job job = make_chat_job(std::move(chat), std::move(options), max_tokens, call.model);
    auto format = std::make_unique<MessageFormat>(call, job);
    generate(call, std::move(job), std::move(format));
  } catch (const ContextLengthError& error) {
    // Claude Code compacts its conversation on these words, and reads the two numbers.
    throw ApiError(
        400, fmt::format("prompt is too long: {} tokens > {} maximum. {}", error.prompt_tokens(),
                         error.context_tokens() - 1, error.what()));
  }
}

void answer_count_tokens(const Call& call) {
  const ChatPrompt prompt = encode_prompt(read_messages_body(call.body, call.model), call.model);
  call.exchange->reply(json_reply(dump_json({{"input_tokens", prompt.tokens.size()}})));
}

}  // namespace octavo
