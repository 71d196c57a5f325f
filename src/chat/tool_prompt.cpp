#include "chat/tool_prompt.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace octavo {
namespace {

// With a space after each comma and colon, as models have seen JSON in their templates.
std::string spaced_json(const Json& value) {
  if (!value.is_structured()) return dump_json(value);
  std::string text;
  for (const auto& [key, part] : value.items()) {
    if (!text.empty()) text += ", ";
    if (value.is_object()) text += dump_json(key) + ": ";
    text += spaced_json(part);
  }
  return value.is_object() ? '{' + text + '}' : '[' + text + ']';
}

std::string spell_call(ToolFormat format, const PastCall& call) {
  if (format == ToolFormat::kOlmo3) {
    std::vector<std::string> arguments;
    for (const auto& [key, value] : call.arguments.items())
      arguments.push_back(key + "=" + spaced_json(value));
    return fmt::format("{}({})", call.name, fmt::join(arguments, ", "));
  }
  if (has_bare_name(format)) {
    const bool is_gemma = format == ToolFormat::kGemma4;
    return fmt::format("{}{}{}{}", is_gemma ? kGemmaNamePrefix : "", call.name,
                       is_gemma ? "" : kMistralArguments, spaced_json(call.arguments));
  }
  if (format != ToolFormat::kQwen3Xml) {
    const char* key = format == ToolFormat::kLlama3Json ? "parameters" : "arguments";
    return spaced_json({{"name", call.name}, {key, call.arguments}});
  }
  std::string text = fmt::format("<function={}>\n", call.name);
  for (const auto& [key, value] : call.arguments.items()) {
    text += fmt::format("<parameter={}>\n{}\n</parameter>\n", key,
                        value.is_string() ? value.get<std::string>() : spaced_json(value));
  }
  return text + "</function>";
}

// A marker that is a control token is left out, since a message's text cannot make one.
std::string spell_calls(ToolFormat format, const std::vector<PastCall>& calls) {
  std::vector<std::string> each;
  each.reserve(calls.size());
  for (const PastCall& call : calls) each.push_back(spell_call(format, call));
  if (format == ToolFormat::kLlama3Json) return fmt::format("{}", fmt::join(each, "; "));
  if (is_bare_list(format)) return fmt::format("[{}]", fmt::join(each, ", "));
  if (format == ToolFormat::kTaggedList) {
    return fmt::format("{}[{}]{}", kCallOpen, fmt::join(each, ", "), kCallClose);
  }
  const Tags tags = tags_of(format);
  for (std::string& call : each) {
    call = fmt::format("{0}{1}{2}{1}{3}", tags.open, has_bare_name(format) ? "" : "\n", call,
                       tags.close);
  }
  return fmt::format("{}", fmt::join(each, "\n"));
}

std::string describe_tools(ToolFormat format, std::span<const Tool> tools) {
  const PastCall example{.name = "function_name", .arguments = {{"argument_name", "value"}}};
  return fmt::format(
      "You can call these functions:\n<tools>{}</tools>\n\n"
      "If the question needs one or more of them, write the calls in exactly this format, and "
      "nothing else:\n{}\n\n"
      "When you have been given their results, answer the question in plain text.",
      spaced_json(tools_json(tools)), spell_calls(format, {example}));
}

void add_instructions(std::string text, bool has_system_turn, std::vector<ChatMessage>& messages) {
  if (!messages.empty() && messages.front().role == "system") {
    add_paragraph(messages.front().content, text);
  } else if (has_system_turn || messages.empty()) {
    messages.insert(messages.begin(), {.role = "system", .content = std::move(text)});
  } else {
    add_paragraph(text, messages.front().content);
    messages.front().content = std::move(text);
  }
}

// Those of one round of calls become one turn, since some templates want strict turns.
std::vector<ChatMessage> with_results_from_user(std::vector<ChatMessage> messages) {
  std::vector<ChatMessage> chat;
  bool follows_result = false;
  for (ChatMessage& message : messages) {
    const bool is_result = message.role == "tool";
    if (is_result) {
      if (!follows_result) chat.push_back({.role = "user"});
      add_paragraph(chat.back().content,
                    fmt::format("<tool_response>\n{}\n</tool_response>", message.content));
    } else {
      chat.push_back(std::move(message));
    }
    follows_result = is_result;
  }
  return chat;
}

}  // namespace

void write_tools_as_text(const TemplateTraits& traits, Conversation& conversation) {
  std::vector<ChatMessage>& messages = conversation.messages;
  const auto has_calls = [](const ChatMessage& message) { return !message.calls.empty(); };
  if (conversation.tools.empty() && std::ranges::none_of(messages, has_calls)) return;
  for (Tool& tool : conversation.tools) {
    if (traits.needs_descriptions && !tool.description) tool.description = "";
  }
  const ToolFormat format = traits.format.tools.value_or(ToolFormat::kHermes);
  for (ChatMessage& message : messages) {
    if (traits.shows_calls || !has_calls(message)) continue;
    add_paragraph(message.content, spell_calls(format, std::exchange(message.calls, {})));
  }
  if (!traits.shows_calls && !(traits.shows_tools && traits.marks_results)) {
    messages = with_results_from_user(std::move(messages));
  }
  if (traits.shows_tools || conversation.tools.empty()) return;
  add_instructions(describe_tools(format, std::exchange(conversation.tools, {})),
                   traits.has_system_turn, messages);
}

}  // namespace octavo
