// The one path from any route to the engine and back. A route reads its request into a Job, and
// gives a ReplyFormat that writes its own wire shape.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/request.h"
#include "server/error_reply.h"
#include "server/generation_options.h"
#include "server/route.h"
#include "text/output/output_parser.h"

namespace octavo {

struct Job {
  std::vector<std::vector<TokenId>> prompts;
  GenerationOptions options;
  ParserOptions parser;
  bool include_reasoning = true;

  size_t choices() const { return prompts.size() * options.n; }
  size_t prompt_of(size_t choice) const { return choice / options.n; }
};

struct Usage {
  size_t prompt_tokens = 0;
  // Those of the prompt that came from the prefix cache.
  size_t cached_tokens = 0;
  size_t completion_tokens = 0;
  // Those of the completion up to the end of its reasoning.
  size_t reasoning_tokens = 0;
};

// One step of a choice in a stream, or all of the choice in a whole reply. Both are written by the
// same code, so they cannot disagree.
struct Piece {
  size_t choice = 0;
  // How many tokens earlier pieces of the choice held. Only its first piece has 0.
  size_t earlier_tokens = 0;
  std::vector<PositionLogprobs> prompt_logprobs;
  std::vector<TokenId> tokens;
  std::vector<PositionLogprobs> logprobs;
  std::vector<Segment> segments;
  // These three are of the choice, up to the end of this piece. The first counts whole calls.
  size_t calls = 0;
  size_t begun_calls = 0;
  Usage usage;
  // kStop or kLength, on the last piece.
  std::optional<FinishReason> finish_reason;
  decltype(Update::stop_reason) stop_reason;

  // All of it that is of one kind.
  std::string text(Segment::Kind kind = Segment::Kind::kContent) const;
};

// Called by one thread at a time, never the engine's.
class ReplyFormat {
 public:
  virtual ~ReplyFormat() = default;

  virtual std::string whole(const Job& job, std::span<const Piece> choices, Usage usage) = 0;

  // These give server-sent events. The first is for a stream that has been silent for a while, also
  // before its first piece. A stream ends with one of the last two.
  virtual std::string keep_alive_events() { return ": keep-alive\n\n"; }
  virtual std::string events(const Job& job, const Piece& piece) = 0;
  virtual std::string closing_events(const Job& job, Usage usage) = 0;
  virtual std::string error_events(const ApiError& error) = 0;
};

// Throws before anything is sent if a prompt cannot run, or the queue or the memory budget has no
// room. Otherwise it returns at once, and the reply follows. If the client leaves, every choice is
// cancelled.
void generate(const Call& call, Job job, std::unique_ptr<ReplyFormat> format);

}  // namespace octavo
