// The few calls of the OpenAI API that a benchmark makes.
#pragma once

#include <optional>
#include <string>

#include "bench/connection.h"
#include "bench/timing.h"

namespace octavo::bench {

// How a server can be made to count tokens. kUsage costs it a whole prefill.
enum class Counting { kVllmRoute, kLlamaCppRoute, kUsage };

// The server under test, and what it says of itself. What it does not say stays empty.
struct Target {
  Endpoint endpoint;
  std::string model;
  std::optional<int> context_tokens;
  std::string engine_name;
  std::string engine_version;
  Counting counting = Counting::kUsage;
};

// Fills in what `given` leaves empty. Throws an InputError.
Target discover(Target given);

// How many drafted tokens the server has checked, by vLLM's metric. 0 if it has none.
double count_drafts(const Endpoint& endpoint);

struct ChatReply {
  std::string text;
  int prompt_tokens = 0;
};

// For one thread at a time. Each call throws an InputError.
class Client {
 public:
  explicit Client(const Target& target) : target_(target), connection_(target.endpoint) {}

  const Target& target() const { return target_; }

  // As a prompt, so with any token that the server puts in front.
  int count_tokens(const std::string& text);
  // A greedy completion that is asked not to end early.
  StreamTiming stream(const std::string& prompt, int max_tokens);
  // Greedy, and without thinking.
  ChatReply chat(const std::string& question, int max_tokens);

 private:
  Target target_;
  Connection connection_;
};

}  // namespace octavo::bench
