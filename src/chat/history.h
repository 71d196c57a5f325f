// Clients send histories that some templates refuse, or render at a loss. This reshapes them.
#pragma once

#include <vector>

namespace octavo {

class ChatTemplate;
struct ChatMessage;

// What becomes of a system message after the chat has begun. Moving it to the start would change
// the prefix that is cached.
enum class LateSystem {
  kStays,
  kUserTurn,
  // The template drops all reasoning before a user's turn, so it is one only beside another.
  kToolResult,
  // The template wants user and assistant in strict turns, so it joins a neighbour's text.
  kJoined,
};

struct HistoryRules {
  LateSystem late_system = LateSystem::kStays;
  // The template takes only ids of nine characters for tool calls, as Mistral's do.
  bool needs_short_ids = false;
  // It shows past reasoning only from a `thinking` part, as Ministral's does.
  bool needs_thinking_parts = false;
};

// By rendering small conversations.
HistoryRules find_history_rules(const ChatTemplate& chat_template);

void fit_history(const HistoryRules& rules, std::vector<ChatMessage>& messages);

}  // namespace octavo
