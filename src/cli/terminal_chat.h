#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "chat/conversation.h"
#include "cli/commands.h"
#include "engine/engine.h"

namespace octavo {

// The model of `run`, and what has been said to it. Its methods throw an InputError, and then leave
// it as it was.
class TerminalChat {
 public:
  TerminalChat(const RunCommand& command, const EngineOptions& options);

  // For the next question.
  void attach_image(const std::string& path);
  // Prints the answer, until `interrupted` is set.
  void ask(const std::string& question, const std::atomic<bool>& interrupted);
  // Forgets all but the system message.
  void clear();
  bool can_go_on() const { return engine_.healthy(); }

 private:
  Request fit_into_context(Conversation& conversation) const;
  Request encode(Conversation conversation) const;

  const RunCommand& command_;
  Engine engine_;
  Conversation conversation_;
  // By their digests, which stand in the conversation as their URLs.
  std::map<std::string, std::shared_ptr<const Image>> images_;
  // The marks of those that wait for a question.
  std::string attached_;
};

}  // namespace octavo
