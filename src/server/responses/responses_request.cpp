#include "server/responses/responses_request.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "chat/messages.h"
#include "server/error_reply.h"
#include "server/field_rules.h"
#include "server/left_out.h"
#include "server/reasoning_signature.h"

namespace octavo {
namespace {

constexpr std::string_view kOwnFields[] = {"instructions",
                                           "input",
                                           "max_output_tokens",
                                           "tools",
                                           "tool_choice",
                                           "parallel_tool_calls",
                                           "reasoning",
                                           "text",
                                           "include",
                                           "stream_options",
                                           "prompt_cache_options",
                                           "previous_response_id",
                                           "prompt",
                                           "context_management",
                                           "top_logprobs",
                                           "truncation"};

void refuse_unbuilt_fields(const JsonField& body) {
  if (!body["previous_response_id"].unused()) {
    throw ApiError(404,
                   "This server keeps no responses, so `previous_response_id` names none. Send the "
                   "whole conversation in `input`.",
                   "previous_response_id");
  }
  for (const char* name : {"prompt", "context_management"}) body[name].refuse_if_used();
  body["prompt_cache_options"]["prewarm"].refuse_if_used();
  if (body["top_logprobs"].as_int(0) > 0) body["top_logprobs"].refuse_if_used();
  if (includes(body, "message.output_text.logprobs")) {
    body["include"].fail("cannot have 'message.output_text.logprobs'. Use /v1/chat/completions");
  }
  if (body["truncation"].as_string().value_or("disabled") != "disabled") {
    body["truncation"].fail_type("'disabled'");
  }
}

// From the body, or from an item that updates them.
void add_settings(const JsonField& holder, ChatRequest& chat) {
  const JsonField reasoning = holder["reasoning"];
  reasoning["experimental"].refuse_if_used();
  if (reasoning["mode"].as_string().value_or("standard") != "standard") {
    reasoning["mode"].fail_type("'standard'");
  }
  set_effort(reasoning["effort"], chat.body, chat.conversation.variables);
  const JsonField text = holder["text"];
  if (text["verbosity"].present()) leave_out_field("text.verbosity");
  if (text["format"].present()) chat.response_format = read_flat_format(text["format"]);
}

using History = std::vector<ChatMessage>;

// Reasoning, text and calls are items of their own here, and one message to a template.
ChatMessage& assistant_turn(History& messages, bool adds_text) {
  const bool continues = !messages.empty() && messages.back().role == "assistant" &&
                         (!adds_text || messages.back().content.empty());
  return continues ? messages.back() : messages.emplace_back(ChatMessage{.role = "assistant"});
}

void add_result(const JsonField& item, std::string text, History& messages) {
  messages.push_back(
      {.role = "tool", .content = std::move(text), .call_id = item["call_id"].as_string()});
}

std::string read_reasoning(const JsonField& item) {
  const bool has_content = !item["content"].unused();
  if (!has_content) {
    if (auto text = unpack_reasoning(item["encrypted_content"])) return std::move(*text);
  }
  std::string text;
  for (const JsonField& part : item[has_content ? "content" : "summary"].elements()) {
    text += part["text"].required_string();
  }
  return text;
}

void add_call(const JsonField& item, Json arguments, History& messages) {
  item["async"].refuse_if_used();
  assistant_turn(messages, /*adds_text=*/false)
      .calls.push_back(
          {item["call_id"].required_string(), flat_tool_name(item), std::move(arguments)});
}

// A search that another server ran has no `call_id`. What it found is offered all the same.
void add_search_output(const JsonField& item, ResponsesTools& tools, History& messages) {
  const std::vector<std::string> names = tools.load(item["tools"]);
  if (!item["call_id"].present()) return;
  add_result(item,
             names.empty()
                 ? "No tool was found."
                 : fmt::format("These tools are now available: {}.", fmt::join(names, ", ")),
             messages);
}

void add_item(const JsonField& item, ResponsesTools& tools, Conversation& conversation) {
  History& messages = conversation.messages;
  const std::string type = item["type"].as_string().value_or("message");
  if (type == "message") {
    const std::string role = read_role(item["role"]);
    std::string content = read_content(item["content"].required(), conversation.images);
    if (role != "assistant") return messages.push_back({role, std::move(content)});
    assistant_turn(messages, /*adds_text=*/true).content = std::move(content);
  } else if (type == "reasoning") {
    const std::string text = read_reasoning(item);
    if (!text.empty()) messages.push_back({.role = "assistant", .reasoning = text});
  } else if (type == "function_call") {
    add_call(item, read_arguments(item["arguments"]), messages);
  } else if (type == "custom_tool_call") {
    add_call(item, {{"input", item["input"].required_string()}}, messages);
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    add_result(item, read_tool_result(item["output"], conversation.images), messages);
  } else if (type == "tool_search_call") {
    if (!item["call_id"].present()) return;
    add_call(item, read_arguments(item["arguments"].required()), messages);
  } else if (type == "tool_search_output") {
    add_search_output(item, tools, messages);
  } else if (type == "additional_tools") {
    tools.add(item["tools"]);
  } else {
    item["type"].fail_type(
        "a message, reasoning, or a call of the client's own tool or its output");
  }
}

// Adds the messages, and the settings that items update.
void add_input(const JsonField& body, ResponsesTools& tools, ChatRequest& chat) {
  History& messages = chat.conversation.messages;
  if (!body["instructions"].unused()) {
    messages.push_back({"system", body["instructions"].required_string()});
  }
  const JsonField input = body["input"].required();
  if (input.is_string()) {
    messages.push_back({"user", *input.as_string()});
  } else {
    if (input.size() == 0) input.fail("must not be empty");
    for (const JsonField& item : input.elements()) {
      if (item["type"].as_string() == "configuration_update") {
        item["tools"].refuse_if_used();
        add_settings(item, chat);
      } else {
        add_item(item, tools, chat.conversation);
      }
    }
  }
}

void forget_reasoning_of_earlier_turns(History& messages) {
  bool is_earlier = false;
  for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
    if (is_earlier) message->reasoning.reset();
    is_earlier = is_earlier || message->role == "user";
  }
}

}  // namespace

bool includes(const JsonField& body, std::string_view extra) {
  return std::ranges::any_of(body["include"].elements(),
                             [&](const JsonField& field) { return field.as_string() == extra; });
}

ChatRequest read_responses_body(const JsonField& body, const ServedModel& model,
                                DeclaredTools& declared) {
  refuse_unbuilt_fields(body);
  check_fields(body, {shared_fields(), template_fields(), kOwnFields});
  ChatRequest chat{.body = body, .messages = body["input"]};
  Conversation& conversation = chat.conversation;
  conversation.variables =
      read_template_variables(body, model.settings.default_chat_template_kwargs);
  conversation.images = ChatImages(model.sees_images());
  add_settings(body, chat);
  ResponsesTools tools(body["tools"]);
  add_input(body, tools, chat);
  if (body["reasoning"]["context"].as_string() == "current_turn") {
    forget_reasoning_of_earlier_turns(conversation.messages);
  }
  declared = tools.move_to(conversation);
  chat.tool_choice = read_responses_choice(body["tool_choice"]);
  chat.tool_choice.parallel = body["parallel_tool_calls"].as_bool().value_or(true);
  return chat;
}

}  // namespace octavo
