#include "server/anthropic/messages_request.h"

#include <string>
#include <string_view>
#include <utility>

#include "chat/messages.h"
#include "server/anthropic/messages_history.h"
#include "server/anthropic/messages_tools.h"
#include "server/error_reply.h"
#include "server/field_rules.h"
#include "server/left_out.h"

namespace octavo {
namespace {

constexpr std::string_view kOwnFields[] = {
    "max_tokens", "stop_sequences", "system",        "messages",           "tools",  "tool_choice",
    "thinking",   "output_config",  "output_format", "context_management", "thread", "resumption"};

void refuse_stored_state(const JsonField& body) {
  // By this code a client knows to send the whole conversation again, without a thread.
  if (!body["thread"].unused()) {
    throw ApiError(400,
                   "This server keeps no conversations, so `thread` is not supported. Leave it "
                   "out, and send all of `messages`.",
                   "thread", "thread_unsupported_request");
  }
  const JsonField resumption = body["resumption"]["type"];
  if (resumption.as_string().value_or("disabled") != "disabled") resumption.fail_type("'disabled'");
}

// A turn is all that the assistant does between two messages of the user's.
void keep_last_reasoning(int turns, std::vector<ChatMessage>& messages) {
  bool in_turn = false;
  for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
    if (turns == 0) message->reasoning.reset();
    if (message->role == "assistant") in_turn = true;
    if (message->role == "user" && std::exchange(in_turn, false) && turns > 0) --turns;
  }
}

void manage_context(const JsonField& management, std::vector<ChatMessage>& messages) {
  constexpr size_t kMaxEdits = 16;
  for (const JsonField& edit : management["edits"].elements(kMaxEdits)) {
    if (edit["type"].as_string() != "clear_thinking_20251015") {
      edit["type"].fail_type("'clear_thinking_20251015'");
    }
    const JsonField keep = edit["keep"];
    if ((keep.is_string() ? keep : keep["type"]).as_string() == "all") continue;
    keep_last_reasoning(keep["value"].as_int(0).value_or(1), messages);
  }
}

void add_thinking(const JsonField& thinking, ChatRequest& chat) {
  if (!thinking.present()) return;
  const std::string type = thinking["type"].required_string();
  const bool is_on = type == "enabled" || type == "adaptive";
  if (!is_on && type != "disabled" && type != "between_tools") {
    thinking["type"].fail_type("'enabled', 'adaptive', 'between_tools' or 'disabled'");
  }
  chat.conversation.variables["enable_thinking"] = is_on;
  chat.thinking_budget = thinking["budget_tokens"].as_int(0);
}

void add_output_config(const JsonField& body, ChatRequest& chat) {
  const JsonField output = body["output_config"];
  if (output["task_budget"].present()) leave_out_field("output_config.task_budget");
  chat.response_format =
      read_flat_format(output["format"].present() ? output["format"] : body["output_format"]);
  set_effort(output["effort"], body, chat.conversation.variables);
  for (const JsonField& message : body["messages"].elements()) {
    set_effort(message["output_config"]["effort"], body, chat.conversation.variables);
  }
}

}  // namespace

ChatRequest read_messages_body(const JsonField& body, const ServedModel& model) {
  refuse_stored_state(body);
  check_fields(body, {shared_fields(), template_fields(), kOwnFields});
  ChatRequest chat{.body = body, .messages = body["messages"]};
  Conversation& conversation = chat.conversation;
  ToolList tools = read_anthropic_tools(body["tools"]);
  conversation.images = ChatImages(model.sees_images());
  conversation.messages = read_anthropic_history(body, tools, conversation.images);
  conversation.tools = tools.take_offered();
  manage_context(body["context_management"], conversation.messages);
  // A last message of the assistant's is the start of the answer.
  if (!conversation.messages.empty() && conversation.messages.back().role == "assistant") {
    conversation.continue_final_message = true;
    conversation.add_generation_prompt = false;
  }
  conversation.variables =
      read_template_variables(body, model.settings.default_chat_template_kwargs);
  chat.tool_choice = read_anthropic_choice(body["tool_choice"]);
  // First, since `thinking` wins over an effort.
  add_output_config(body, chat);
  add_thinking(body["thinking"], chat);
  return chat;
}

}  // namespace octavo
