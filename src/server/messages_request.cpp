#include "server/messages_request.h"

#include <nlohmann/json.hpp>

#include "server/adapter.h"
#include "server/conversation.h"

namespace octavo {
namespace {

void append_line(Json& text, const std::string& line) {
  if (text.is_null()) {
    text = line;
  } else {
    text.get_ref<std::string&>().append("\n").append(line);
  }
}

// Claude Code opens its system prompt with a block that differs in every request, which would keep
// all that follows out of the prefix cache.
void add_system(const JsonField& content, Json& messages) {
  Json text;
  if (content.is_string()) {
    text = *content.as_string();
  } else {
    for (const JsonField& block : content.elements()) {
      const std::string line = block["text"].required_string();
      if (!line.starts_with("x-anthropic-billing-header")) append_line(text, line);
    }
  }
  if (!text.is_null()) messages.push_back(chat_message("system", text));
}

void add_block(const JsonField& block, Json& message, Json& messages) {
  const std::string type = block["type"].required_string();
  if (type == "text") {
    append_line(message["content"], block["text"].required_string());
  } else if (type == "thinking") {
    append_line(message["reasoning"], block["thinking"].required_string());
  } else if (type == "tool_use") {
    const Json* input = block["input"].as_object();
    message["tool_calls"].push_back(chat_tool_call(block["id"], block["name"].required_string(),
                                                   input != nullptr ? *input : Json()));
  } else if (type == "tool_result") {
    // Results follow their calls directly, so they come before the rest of their message.
    messages.emplace_back(chat_message("tool", read_content(block["content"])))["tool_call_id"] =
        block["tool_use_id"].required_string();
  } else if (type != "redacted_thinking") {
    block["type"].fail_type("'text', 'thinking', 'tool_use' or 'tool_result'");
  }
}

void add_message(const JsonField& field, Json& messages) {
  const std::string role = field["role"].required_string();
  const JsonField content = field["content"].required();
  if (role == "system") return add_system(content, messages);
  if (role != "user" && role != "assistant") {
    field["role"].fail_type("'user', 'assistant' or 'system'");
  }
  if (content.is_string()) return messages.push_back(chat_message(role, *content.as_string()));
  Json message = {{"role", role}};
  for (const JsonField& block : content.elements()) add_block(block, message, messages);
  if (message.size() > 1) messages.push_back(std::move(message));
}

void add_conversation(const JsonField& body, Json& chat) {
  if (body["messages"].required().size() == 0) body["messages"].fail("must not be empty");
  Json messages = Json::array();
  add_system(body["system"], messages);
  for (const JsonField& message : body["messages"].elements()) add_message(message, messages);
  // A last message of the assistant's is the start of the answer.
  if (!messages.empty() && messages.back()["role"] == "assistant") {
    chat["continue_final_message"] = true;
    chat["add_generation_prompt"] = false;
  }
  chat["messages"] = std::move(messages);
}

void add_tools(const JsonField& body, Json& chat) {
  for (const JsonField& tool : body["tools"].elements()) {
    if (tool["type"].as_string().value_or("custom") != "custom") {
      tool["type"].fail_type("'custom', since this server runs no tools itself");
    }
    chat["tools"].push_back(
        chat_tool(tool, tool["name"].required_string(), tool["input_schema"].required()));
  }
  const JsonField choice = body["tool_choice"];
  if (!choice.present()) return;
  const std::string type = choice["type"].required_string();
  if (type == "tool") {
    chat["tool_choice"] = named_tool_choice(choice["name"].required_string());
  } else if (type == "auto" || type == "none" || type == "any") {
    chat["tool_choice"] = type == "any" ? "required" : type;
  } else {
    choice["type"].fail_type("'auto', 'any', 'tool' or 'none'");
  }
  chat["parallel_tool_calls"] = !choice["disable_parallel_tool_use"].as_bool().value_or(false);
}

void add_thinking(const JsonField& thinking, Json& chat) {
  if (!thinking.present()) return;
  const std::string type = thinking["type"].required_string();
  if (type != "enabled" && type != "adaptive" && type != "disabled") {
    thinking["type"].fail_type("'enabled', 'adaptive' or 'disabled'");
  }
  chat["chat_template_kwargs"]["enable_thinking"] = type != "disabled";
  if (const auto budget = thinking["budget_tokens"].as_int(0)) {
    chat["thinking_token_budget"] = *budget;
  }
  if (thinking["display"].as_string() == "omitted") chat["include_reasoning"] = false;
}

}  // namespace

Json translate_messages_request(const JsonField& body) {
  for (const char* name : {"container", "mcp_servers"}) body[name].refuse_if_used();
  // `add_thinking` writes into it.
  body["chat_template_kwargs"].as_object();
  Json chat = copy_shared_fields(body);
  copy_field(body["max_tokens"], chat, "max_tokens");
  copy_field(body["stop_sequences"], chat, "stop");
  add_conversation(body, chat);
  add_tools(body, chat);
  add_thinking(body["thinking"], chat);
  const JsonField output = body["output_config"];
  if (const auto effort = output["effort"].as_string()) chat["reasoning_effort"] = *effort;
  chat["response_format"] =
      chat_response_format(output["format"].present() ? output["format"] : body["output_format"]);
  return chat;
}

}  // namespace octavo
