#include "engine/generation.h"

#include <algorithm>
#include <utility>

namespace octavo {
namespace {

PositionLogprobs logprobs_of(const SampleResult& result) {
  return {result.chosen, {result.top.begin(), result.top.begin() + result.top_count}};
}

}  // namespace

Generation::Generation(Request request, UpdateHandler handler, const Tokenizer& tokenizer,
                       const RequestLimits& limits)
    : request_(std::move(request)),
      handler_(std::move(handler)),
      text_(tokenizer, request_.text),
      tokens_(std::move(request_.prompt)),
      prompt_tokens_(static_cast<int>(tokens_.size())),
      max_tokens_(std::min(request_.max_tokens.value_or(limits.max_model_len),
                           limits.max_model_len - prompt_tokens_)),
      stop_tokens_(request_.stop_token_ids) {
  if (!request_.ignore_eos && !limits.eos_token_ids.empty()) {
    main_eos_ = limits.eos_token_ids.front();
    stop_tokens_.insert(stop_tokens_.end(), limits.eos_token_ids.begin(),
                        limits.eos_token_ids.end());
  }
  std::ranges::sort(stop_tokens_);
}

std::optional<SampleRow> Generation::sample_row(int position) const {
  if (position + 1 == static_cast<int>(tokens_.size())) {
    return SampleRow{
        .params = &request_.sampling,
        .history = tokens_,
        .prompt_tokens = prompt_tokens_,
        .banned = output_tokens() < request_.min_tokens ? stop_tokens_ : std::span<const TokenId>(),
        .top_logprobs = request_.logprobs};
  }
  // After a preemption the prompt passes again, and is not scored twice.
  if (request_.prompt_logprobs && position >= scored_positions_ && position + 1 < prompt_tokens_) {
    return SampleRow{.given_token = tokens_[position + 1],
                     .top_logprobs = request_.prompt_logprobs};
  }
  return std::nullopt;
}

void Generation::accept(int position, const SampleResult& result) {
  if (finished_) return;
  if (!result.finite) {
    abort(FinishReason::kError,
          "The model's logits are not finite for this request. The checkpoint may be damaged.");
  } else if (position + 1 < prompt_tokens_) {
    prompt_logprobs_.push_back(logprobs_of(result));
    ++scored_positions_;
  } else if (max_tokens_ == 0) {
    abort(FinishReason::kLength);
  } else {
    add_token(result);
  }
}

void Generation::add_token(const SampleResult& result) {
  const TokenId token = result.chosen.token;
  tokens_.push_back(token);
  Update update = {.token = token};
  if (request_.logprobs) update.logprobs = logprobs_of(result);

  const bool is_stop_token = std::ranges::binary_search(stop_tokens_, token);
  if (!is_stop_token || request_.text.include_stop_str_in_output) {
    const bool may_stop = output_tokens() > request_.min_tokens;
    update.text = may_stop ? text_.push(token) : text_.push_without_stopping(token);
  }
  if (text_.matched_stop()) {
    update.finish_reason = FinishReason::kStop;
    update.stop_reason = *text_.matched_stop();
  } else if (is_stop_token || output_tokens() == max_tokens_) {
    update.finish_reason = is_stop_token ? FinishReason::kStop : FinishReason::kLength;
    if (is_stop_token && token != main_eos_) update.stop_reason = token;
    update.text += text_.flush();
  }
  send(std::move(update));
}

void Generation::abort(FinishReason reason, std::string error) {
  if (!finished_) send({.finish_reason = reason, .error = std::move(error)});
}

void Generation::send(Update update) {
  update.prompt_logprobs = std::exchange(prompt_logprobs_, {});
  finished_ = update.finish_reason.has_value();
  handler_(std::move(update));
}

}  // namespace octavo
