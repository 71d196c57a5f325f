#include "server/openai/chat_body.h"

#include "chat/messages.h"

namespace octavo {
namespace {

std::string read_chosen_name(const JsonField& choice) {
  return function_of(choice)["name"].required_string();
}

ToolChoice read_openai_choice(const JsonField& choice) {
  if (!choice.present() || choice.is_string()) return read_plain_choice(choice);
  if (choice["type"].as_string() != "allowed_tools") {
    return {.mode = ToolChoice::Mode::kRequired, .name = read_chosen_name(choice)};
  }
  const JsonField list = choice["allowed_tools"].required();
  std::set<std::string> names;
  for (const JsonField& tool : list["tools"].elements(kMaxTools)) {
    names.insert(read_chosen_name(tool));
  }
  return read_allowed_choice(list, std::move(names));
}

}  // namespace

ChatRequest read_chat_body(const JsonField& body, const ServedModel& model) {
  ChatRequest chat{.body = body,
                   .messages = body["messages"],
                   .conversation = read_conversation(
                       body, model.settings.default_chat_template_kwargs, model.sees_images()),
                   .tool_choice = read_openai_choice(body["tool_choice"]),
                   .response_format = read_response_format(body["response_format"]),
                   .add_special_tokens = body["add_special_tokens"].as_bool().value_or(false)};
  chat.tool_choice.parallel = body["parallel_tool_calls"].as_bool().value_or(true);
  Conversation& conversation = chat.conversation;
  conversation.add_generation_prompt = body["add_generation_prompt"].as_bool().value_or(true);
  conversation.continue_final_message = body["continue_final_message"].as_bool().value_or(false);
  if (conversation.continue_final_message && conversation.add_generation_prompt) {
    body["continue_final_message"].fail("needs `add_generation_prompt` to be false");
  }
  return chat;
}

}  // namespace octavo
