#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/validation.h"
#include "ops/backend.h"

namespace octavo {

// One request on its way: its tokens so far, which logits it needs, and when it stops.
class Generation {
 public:
  // The request must be valid.
  Generation(Request request, UpdateHandler handler, const Tokenizer& tokenizer,
             const RequestLimits& limits);

  std::span<const TokenId> tokens() const { return tokens_; }
  bool finished() const { return finished_; }

  // What to do with the logits at this position, if they are needed.
  std::optional<SampleRow> sample_row(int position) const;
  // Takes the results in order of position.
  void accept(int position, const SampleResult& result);
  // Ends the request without a token.
  void abort(FinishReason reason, std::string error = {});

 private:
  int output_tokens() const { return static_cast<int>(tokens_.size()) - prompt_tokens_; }
  void add_token(const SampleResult& result);
  void send(Update update);

  Request request_;
  UpdateHandler handler_;
  TextStream text_;
  std::vector<TokenId> tokens_;
  int prompt_tokens_;
  int max_tokens_;
  // Sorted.
  std::vector<TokenId> stop_tokens_;
  std::optional<TokenId> main_eos_;
  // Counted apart from the list, which leaves with the first update.
  int scored_positions_ = 0;
  std::vector<PositionLogprobs> prompt_logprobs_;
  bool finished_ = false;
};

}  // namespace octavo
