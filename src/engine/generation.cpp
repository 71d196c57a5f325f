#include "engine/generation.h"

#include <algorithm>
#include <utility>

namespace octavo {
namespace {

// The result may have more than were asked for.
PositionLogprobs logprobs_of(const SampleResult& result, int wanted) {
  return {result.chosen,
          {result.top.begin(), result.top.begin() + std::min(result.top_count, wanted)}};
}

std::vector<TokenId> stop_tokens_of(const Request& request, std::span<const TokenId> eos_tokens) {
  std::vector<TokenId> tokens = request.stop_token_ids;
  if (!request.ignore_eos) tokens.insert(tokens.end(), eos_tokens.begin(), eos_tokens.end());
  std::ranges::sort(tokens);
  return tokens;
}

// A stop token in a prompt ends a message. Other chats share the first, which is usually the system
// prompt. The next turn shares all up to the last: after that, a template may drop the reasoning.
// The same prompt again shares all but its last token.
std::vector<int> likely_forks_of(std::span<const TokenId> prompt,
                                 std::span<const TokenId> eos_tokens) {
  std::vector<int> forks = {static_cast<int>(prompt.size()) - 1};
  const auto first = std::ranges::find_first_of(prompt, eos_tokens);
  if (first == prompt.end()) return forks;
  const auto last =
      std::find_first_of(prompt.rbegin(), prompt.rend(), eos_tokens.begin(), eos_tokens.end());
  forks.push_back(static_cast<int>(first - prompt.begin()) + 1);
  forks.push_back(static_cast<int>(prompt.rend() - last));
  return forks;
}

}  // namespace

Generation::Generation(Request request, UpdateHandler handler, const Tokenizer& tokenizer,
                       const RequestLimits& limits, std::shared_ptr<EngineObserver> observer)
    : request_(std::move(request)),
      handler_(std::move(handler)),
      observer_(std::move(observer)),
      tokens_(std::move(request_.prompt)),
      likely_forks_(likely_forks_of(tokens_, limits.eos_token_ids)),
      record_{.submitted = std::chrono::steady_clock::now(),
              .prompt_tokens = static_cast<int>(tokens_.size())},
      max_tokens_(std::min(request_.max_tokens.value_or(limits.max_model_len),
                           limits.max_model_len - record_.prompt_tokens)),
      stop_tokens_(stop_tokens_of(request_, limits.eos_token_ids)),
      constraints_(request_, stop_tokens_, tokenizer, limits.vocab_size),
      text_(tokenizer, request_.text, constraints_.end_check()) {
  if (!request_.ignore_eos && !limits.eos_token_ids.empty()) {
    main_eos_ = limits.eos_token_ids.front();
  }
}

void Generation::start(int cached_tokens) {
  record_.first_scheduled = std::chrono::steady_clock::now();
  record_.cached_tokens = cached_tokens;
}

std::optional<SampleRow> Generation::sample_row(int position) {
  if (finish_reason_) return std::nullopt;
  if (position + 1 == static_cast<int>(tokens_.size())) {
    try {
      return next_token_row();
    } catch (const InputError& error) {
      refuse(error.what());
      return std::nullopt;
    }
  }
  // After a preemption the prompt passes again, and is not scored twice.
  if (request_.prompt_logprobs && position >= scored_positions_ &&
      position + 1 < record_.prompt_tokens) {
    return SampleRow{.given_token = tokens_[position + 1],
                     .top_logprobs = request_.prompt_logprobs};
  }
  return std::nullopt;
}

SampleRow Generation::next_token_row() {
  SampleRow row = {.params = &request_.sampling,
                   .history = tokens_,
                   .prompt_tokens = record_.prompt_tokens,
                   .top_logprobs = request_.logprobs};
  constraints_.restrict(row);
  return row;
}

void Generation::accept(int position, const SampleResult& result) try {
  if (finish_reason_) return;
  if (!result.finite) {
    abort(FinishReason::kError,
          "The model's logits are not finite for this request. The checkpoint may be damaged.");
  } else if (position + 1 < record_.prompt_tokens) {
    prompt_logprobs_.push_back(logprobs_of(result, *request_.prompt_logprobs));
    ++scored_positions_;
  } else if (max_tokens_ == 0) {
    abort(FinishReason::kLength);
  } else if (result.chosen.token != kNoTokenLeft) {
    add_token(result);
  } else if (constraints_.is_complete()) {
    // Only an empty answer fits, and there is no stop token to say so.
    abort(FinishReason::kStop);
  } else {
    refuse(
        "No token meets all of this request's constraints. Loosen its format, bad_words, "
        "allowed_token_ids or stop_token_ids.");
  }
} catch (const InputError& error) {
  refuse(error.what());
}

void Generation::add_token(const SampleResult& result) {
  const TokenId token = result.chosen.token;
  const bool is_stop_token = std::ranges::binary_search(stop_tokens_, token);
  if (!is_stop_token) constraints_.accept(token);
  const bool at_end = is_stop_token || constraints_.is_exhausted();
  tokens_.push_back(token);
  record_token();
  Update update = {.token = token};
  if (request_.logprobs) update.logprobs = logprobs_of(result, *request_.logprobs);

  if (!is_stop_token || request_.text.include_stop_str_in_output) {
    const bool may_stop = record_.output_tokens > request_.min_tokens;
    update.text = may_stop ? text_.push(token) : text_.push_without_stopping(token);
  }
  if (text_.matched_stop()) {
    update.finish_reason = FinishReason::kStop;
    update.stop_reason = *text_.matched_stop();
  } else if (at_end || record_.output_tokens == max_tokens_) {
    update.finish_reason = at_end ? FinishReason::kStop : FinishReason::kLength;
    if (is_stop_token && token != main_eos_) update.stop_reason = token;
    update.text += text_.flush();
  }
  send(std::move(update));
}

void Generation::record_token() {
  const auto now = std::chrono::steady_clock::now();
  const auto gap = now - record_.last_token.value_or(record_.submitted);
  if (++record_.output_tokens == 1) record_.first_token = now;
  record_.last_token = now;
  if (observer_) observer_->on_token(record_, gap);
}

void Generation::accept_vector(std::span<const float> vector) {
  send({.vector = {vector.begin(), vector.end()}, .finish_reason = FinishReason::kStop});
}

void Generation::abort(FinishReason reason, std::string error) {
  if (!finish_reason_) send({.finish_reason = reason, .error = std::move(error)});
}

void Generation::refuse(std::string error) {
  send(
      {.finish_reason = FinishReason::kError, .error = std::move(error), .request_at_fault = true});
}

void Generation::send(Update update) {
  update.prompt_logprobs = std::exchange(prompt_logprobs_, {});
  update.cached_tokens = record_.cached_tokens;
  finish_reason_ = update.finish_reason;
  if (observer_ && finish_reason_) observer_->on_finish(record_, *finish_reason_);
  handler_(std::move(update));
}

}  // namespace octavo
