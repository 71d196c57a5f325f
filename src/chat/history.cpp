#include "chat/history.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "chat/conversation.h"
#include "text/chat_template.h"
#include "text/output/template_traits.h"

namespace octavo {
namespace {

constexpr size_t kShortIdBytes = 9;

constexpr std::string_view kQuestion = R"({"role": "user", "content": "Q"})";
constexpr std::string_view kAnswer = R"({"role": "assistant", "content": "A"})";
constexpr std::string_view kThought =
    R"({"role": "assistant", "content": "A", "reasoning_content": "probe_thought"})";

constexpr std::string_view kThinkingPart =
    R"({"role": "assistant", "content": [{"type": "thinking", "thinking": "probe_thought"}]})";

std::string rule_from(std::string_view role) {
  return fmt::format(R"({{"role": "{}", "content": "probe_rule"}})", role);
}

std::string call_with_id(std::string_view id) {
  return fmt::format(R"({{"role": "assistant", "content": "", "tool_calls": [{{"id": "{}",
      "type": "function", "function": {{"name": "probe_tool", "arguments": {{}}}}}}]}})",
                     id);
}

// Whether `wanted` is in the prompt for a question and these further messages.
bool shows(const ChatTemplate& chat_template, std::initializer_list<std::string_view> messages,
           std::string_view wanted) {
  std::string list(kQuestion);
  for (const std::string_view message : messages) list.append(", ").append(message);
  return try_render(chat_template, "[" + list + "]", {}).find(wanted) != std::string::npos;
}

LateSystem find_late_system(const ChatTemplate& chat_template) {
  if (shows(chat_template, {kAnswer, rule_from("system"), kQuestion}, "probe_rule")) {
    return LateSystem::kStays;
  }
  if (!shows(chat_template, {rule_from("user")}, "probe_rule")) return LateSystem::kJoined;
  const bool only_a_result_keeps_thoughts =
      !shows(chat_template, {kThought, rule_from("user")}, "probe_thought") &&
      shows(chat_template, {kThought, rule_from("tool")}, "probe_thought") &&
      shows(chat_template, {kThought, rule_from("tool")}, "probe_rule");
  return only_a_result_keeps_thoughts ? LateSystem::kToolResult : LateSystem::kUserTurn;
}

// A template that knows no parts prints their list as it is, with a quote after the word.
bool needs_thinking_parts(const ChatTemplate& chat_template) {
  const auto shows_part = [&](std::string_view wanted) {
    return shows(chat_template, {kThinkingPart, kQuestion}, wanted);
  };
  return !shows(chat_template, {kThought, kQuestion}, "probe_thought") &&
         shows_part("probe_thought") && !shows_part("probe_thought'") &&
         !shows_part("probe_thought\"");
}

using Messages = std::vector<ChatMessage>;

void join_text(ChatMessage& message, const ChatMessage& later) {
  message.content.append("\n\n").append(later.content);
}

// The system messages from `first` to `last` follow the chat so far. Returns what is left to place.
Messages::iterator place_late_system(Messages::iterator first, Messages::iterator last,
                                     bool question_follows, LateSystem way, Messages& chat) {
  if (way == LateSystem::kJoined) {
    if (chat.back().role == "assistant") {
      chat.emplace_back(std::move(*first++)).role = "user";
      if (question_follows) ++last;
    }
    for (; first != last; ++first) join_text(chat.back(), *first);
    return last;
  }
  const bool is_result =
      way == LateSystem::kToolResult && !question_follows && chat.back().role != "user";
  for (; first != last; ++first) {
    chat.emplace_back(std::move(*first)).role = is_result ? "tool" : "user";
  }
  return last;
}

// Those at the start become one.
Messages fold_system_messages(Messages messages, LateSystem way) {
  Messages chat;
  const auto is_system = [](const ChatMessage& message) { return message.role == "system"; };
  for (auto next = messages.begin(); next != messages.end();) {
    if (chat.empty() || !is_system(*next)) {
      chat.push_back(std::move(*next++));
    } else if (is_system(chat.back())) {
      join_text(chat.back(), *next++);
    } else {
      const auto last = std::find_if_not(next, messages.end(), is_system);
      const bool question_follows = last != messages.end() && last->role == "user";
      next = place_late_system(next, last, question_follows, way, chat);
    }
  }
  return chat;
}

// Agents send a user's words right after a tool's result.
Messages in_strict_turns(Messages messages) {
  Messages chat;
  for (ChatMessage& message : messages) {
    if (message.role == "user" && !chat.empty() &&
        (chat.back().role == "user" || chat.back().role == "tool")) {
      join_text(chat.back(), message);
    } else {
      chat.push_back(std::move(message));
    }
  }
  return chat;
}

// A hash, so that a call and its result still agree, and so does the next request's prefix.
void shorten_id(std::optional<std::string>& id) {
  if (!id || id->size() == kShortIdBytes) return;
  id = fmt::format("{:016x}", std::hash<std::string>()(*id)).substr(0, kShortIdBytes);
}

}  // namespace

HistoryRules find_history_rules(const ChatTemplate& chat_template) {
  return {.late_system = find_late_system(chat_template),
          .needs_short_ids = shows(chat_template, {call_with_id("probe0001")}, "probe_tool") &&
                             !shows(chat_template, {call_with_id("probe_call_1")}, "probe_tool"),
          .needs_thinking_parts = needs_thinking_parts(chat_template)};
}

void fit_history(const HistoryRules& rules, Messages& messages) {
  if (rules.needs_short_ids) {
    for (ChatMessage& message : messages) {
      shorten_id(message.call_id);
      for (PastCall& call : message.calls) shorten_id(call.id);
    }
  }
  for (ChatMessage& message : messages) {
    message.has_thinking_part = rules.needs_thinking_parts && message.role == "assistant" &&
                                !message.reasoning.value_or("").empty();
  }
  if (rules.late_system == LateSystem::kStays) return;
  messages = fold_system_messages(std::move(messages), rules.late_system);
  if (rules.late_system == LateSystem::kJoined) messages = in_strict_turns(std::move(messages));
}

}  // namespace octavo
