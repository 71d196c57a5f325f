#include "server/responses_request.h"

#include <nlohmann/json.hpp>

#include "server/adapter.h"
#include "server/conversation.h"

namespace octavo {
namespace {

void refuse_unbuilt_fields(const JsonField& body) {
  if (!body["previous_response_id"].unused()) {
    throw ApiError(404,
                   "This server keeps no responses, so `previous_response_id` names none. Send the "
                   "whole conversation in `input`.",
                   "previous_response_id");
  }
  for (const char* name : {"background", "conversation", "prompt"}) body[name].refuse_if_used();
  if (body["top_logprobs"].as_int(0) > 0) body["top_logprobs"].refuse_if_used();
  for (const JsonField& extra : body["include"].elements()) {
    if (extra.as_string() == "message.output_text.logprobs") extra.refuse_if_used();
  }
  if (body["truncation"].as_string().value_or("disabled") != "disabled") {
    body["truncation"].fail_type("'disabled'");
  }
}

std::string flat_name(const std::string& name_space, const std::string& name) {
  return name_space.empty() ? name : fmt::format("{}__{}", name_space, name);
}

std::string called_name(const JsonField& item) {
  return flat_name(item["namespace"].as_string().value_or(""), item["name"].required_string());
}

// Reasoning, text and calls are items of their own here, and one message to a template.
Json& assistant_turn(Json& messages, const char* new_key) {
  const bool continues = !messages.empty() && messages.back()["role"] == "assistant" &&
                         (new_key == nullptr || !messages.back().contains(new_key));
  return continues ? messages.back() : messages.emplace_back(Json{{"role", "assistant"}});
}

std::string read_reasoning(const JsonField& item) {
  std::string text;
  for (const JsonField& part : item[item["content"].unused() ? "summary" : "content"].elements()) {
    text += part["text"].required_string();
  }
  return text;
}

void add_item(const JsonField& item, Json& messages) {
  const std::string type = item["type"].as_string().value_or("message");
  if (type == "message") {
    const std::string role = item["role"].required_string();
    std::string content = read_content(item["content"].required());
    if (role != "assistant") return messages.push_back(chat_message(role, std::move(content)));
    assistant_turn(messages, "content")["content"] = std::move(content);
  } else if (type == "reasoning") {
    const std::string text = read_reasoning(item);
    if (!text.empty()) messages.push_back({{"role", "assistant"}, {"reasoning", text}});
  } else if (type == "function_call" || type == "custom_tool_call") {
    Json arguments = type == "function_call" ? Json(item["arguments"].as_string().value_or(""))
                                             : Json{{"input", item["input"].required_string()}};
    assistant_turn(messages, nullptr)["tool_calls"].push_back(
        chat_tool_call(item["call_id"], called_name(item), std::move(arguments)));
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.emplace_back(chat_message("tool", read_content(item["output"])))["tool_call_id"] =
        item["call_id"].required_string();
  } else {
    item["type"].fail_type("a message, reasoning, or a function or custom call or its output");
  }
}

Json read_input(const JsonField& body) {
  Json messages = Json::array();
  if (!body["instructions"].unused()) {
    messages.push_back(chat_message("system", body["instructions"].required_string()));
  }
  const JsonField input = body["input"].required();
  if (input.is_string()) {
    messages.push_back(chat_message("user", *input.as_string()));
    return messages;
  }
  if (input.size() == 0) input.fail("must not be empty");
  for (const JsonField& item : input.elements()) add_item(item, messages);
  return messages;
}

// The model is shown the tool's grammar, but not held to it.
Json custom_parameters(const JsonField& tool) {
  Json input = {{"type", "string"}};
  if (const auto grammar = tool["format"]["definition"].as_string()) {
    input["description"] = "Follows this grammar:\n" + *grammar;
  }
  return {{"type", "object"},
          {"properties", {{"input", input}}},
          {"required", Json::array({"input"})},
          {"additionalProperties", false}};
}

void add_tool(const JsonField& tool, const std::string& name_space, DeclaredTools& declared,
              Json& chat) {
  const std::string type = tool["type"].required_string();
  if (type != "function" && type != "custom") {
    tool["type"].fail_type(
        "'function', 'custom' or 'namespace', since this server runs no tools itself");
  }
  const DeclaredTool own{tool["name"].required_string(), name_space, type == "custom"};
  const std::string name = flat_name(name_space, own.name);
  if (!declared.emplace(name, own).second) tool["name"].fail("is the name of an earlier tool");
  Json& added = chat["tools"].emplace_back(chat_tool(tool, name, tool["parameters"]));
  if (own.is_custom) added["function"]["parameters"] = custom_parameters(tool);
}

void add_tools(const JsonField& body, DeclaredTools& declared, Json& chat) {
  constexpr size_t kMaxNamespaceBytes = 256;
  for (const JsonField& tool : body["tools"].elements()) {
    if (tool["type"].as_string() != "namespace") {
      add_tool(tool, "", declared, chat);
      continue;
    }
    // Each of its tools repeats it.
    const std::string name = tool["name"].required_string();
    if (name.size() > kMaxNamespaceBytes) {
      tool["name"].fail(fmt::format("may have at most {} bytes", kMaxNamespaceBytes));
    }
    for (const JsonField& member : tool["tools"].elements()) add_tool(member, name, declared, chat);
  }
  const JsonField choice = body["tool_choice"];
  if (!choice.present() || choice.is_string()) return copy_field(choice, chat, "tool_choice");
  const std::string type = choice["type"].required_string();
  if (type != "function" && type != "custom") choice["type"].fail_type("'function' or 'custom'");
  chat["tool_choice"] = named_tool_choice(called_name(choice));
}

}  // namespace

Json translate_responses_request(const JsonField& body, DeclaredTools& tools) {
  refuse_unbuilt_fields(body);
  Json chat = copy_shared_fields(body);
  copy_field(body["max_output_tokens"], chat, "max_tokens");
  copy_field(body["parallel_tool_calls"], chat, "parallel_tool_calls");
  chat["messages"] = read_input(body);
  add_tools(body, tools, chat);
  if (const auto effort = body["reasoning"]["effort"].as_string())
    chat["reasoning_effort"] = *effort;
  chat["response_format"] = chat_response_format(body["text"]["format"]);
  return chat;
}

}  // namespace octavo
