#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/constraints.h"
#include "engine/engine.h"
#include "engine/engine_observer.h"
#include "engine/validation.h"
#include "ops/backend.h"

namespace octavo {

// One request on its way: its tokens so far, which logits it needs, and when it stops.
class Generation {
 public:
  // The request must be valid.
  Generation(Request request, UpdateHandler handler, const Tokenizer& tokenizer,
             const RequestLimits& limits, std::shared_ptr<EngineObserver> observer);

  const Request& request() const { return request_; }
  std::span<PromptImage> images() { return request_.images; }
  const std::vector<TokenId>& tokens() const { return tokens_; }
  int tokens_left() const { return max_tokens_ - record_.output_tokens; }
  const RequestRecord& record() const { return record_; }
  std::optional<FinishReason> finish_reason() const { return finish_reason_; }

  // Lengths of the prompt after which a later request is likely to differ.
  const std::vector<int>& likely_forks() const { return likely_forks_; }

  // For when it is first scheduled.
  void start(int cached_tokens);
  // What to do with the logits at this position, if they are needed. The row lasts until `accept`.
  std::optional<SampleRow> sample_row(int position);
  // Takes the results in order of position.
  void accept(int position, const SampleResult& result);
  // For a model without a head, it ends the request.
  void accept_vector(std::span<const float> vector);
  // Ends the request without a token.
  void abort(FinishReason reason, std::string error = {});

 private:
  SampleRow next_token_row();
  void add_token(const SampleResult& result);
  void record_token();
  void refuse(std::string error);
  void send(Update update);

  Request request_;
  UpdateHandler handler_;
  std::shared_ptr<EngineObserver> observer_;
  std::vector<TokenId> tokens_;
  std::vector<int> likely_forks_;
  RequestRecord record_;
  int max_tokens_;
  // Sorted.
  std::vector<TokenId> stop_tokens_;
  std::optional<TokenId> main_eos_;
  Constraints constraints_;
  TextStream text_;
  // Counted apart from the list, which leaves with the first update.
  int scored_positions_ = 0;
  std::vector<PositionLogprobs> prompt_logprobs_;
  std::optional<FinishReason> finish_reason_;
};

// One that has been submitted. `group` is the first of those that came together.
struct Arrival {
  RequestId id;
  RequestId group;
  std::unique_ptr<Generation> generation;
};

}  // namespace octavo
