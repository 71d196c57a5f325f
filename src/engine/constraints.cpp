#include "engine/constraints.h"

#include <algorithm>

#include "text/output/output_format.h"
#include "text/tokenizer.h"

namespace octavo {

Constraints::Constraints(const Request& request, std::span<const TokenId> stop_tokens,
                         const Tokenizer& tokenizer, int vocab_size)
    : request_(request),
      stop_tokens_(stop_tokens),
      tokenizer_(tokenizer),
      vocab_size_(vocab_size),
      allowed_(request.allowed_token_ids),
      may_open_(request.reasoning && !request.reasoning->opening.empty()),
      reasoning_(request.reasoning && !may_open_),
      was_reasoning_(reasoning_) {
  if (request.grammar) matcher_.emplace(request.grammar);
  std::ranges::sort(allowed_);
  allowed_.erase(std::ranges::unique(allowed_).begin(), allowed_.end());
}

void Constraints::restrict(SampleRow& row) {
  const std::span<const TokenId> output = row.history.subspan(row.prompt_tokens);
  const auto output_tokens = static_cast<int>(output.size());
  row.given_token = forced_token(output_tokens);
  if (row.given_token) return;

  banned_.clear();
  if (output_tokens < request_.min_tokens || (matcher_ && !is_complete())) {
    banned_.assign(stop_tokens_.begin(), stop_tokens_.end());
  }
  ban_bad_words(output);
  row.banned = banned_;
  row.allowed = allowed_;

  if (!matcher_ || reasoning_) return;
  row.grammar_mask = matcher_->allowed_tokens();
  if (!is_complete() && !may_open_) return;
  mask_.assign(row.grammar_mask.begin(), row.grammar_mask.end());
  const auto allow = [&](TokenId token) { mask_[token / 32] |= 1U << token % 32; };
  if (is_complete()) std::ranges::for_each(stop_tokens_, allow);
  if (may_open_) allow(request_.reasoning->opening.front());
  row.grammar_mask = mask_;
}

std::optional<TokenId> Constraints::forced_token(int output_tokens) {
  if (!reasoning_) return std::nullopt;
  if (forced_.empty()) {
    const std::string_view marker = request_.reasoning->end_marker;
    // Otherwise one token could end the marker and go on, outside the grammar.
    const bool nearly_ended = matcher_ && tail_.ends_with(marker.substr(0, marker.size() - 1));
    const std::optional<int> budget = request_.reasoning->budget_tokens;
    if (!nearly_ended && (!budget || output_tokens < *budget)) return std::nullopt;
    forced_ = tokenizer_.encode(marker.substr(nearly_ended ? marker.size() - 1 : 0),
                                {.add_special_tokens = false, .goes_on = true});
    if (forced_.empty() || std::ranges::max(forced_) >= vocab_size_) {
      throw_input_error("The model has no tokens for the end of its reasoning, {}.", marker);
    }
    std::ranges::reverse(forced_);
  }
  const TokenId token = forced_.back();
  forced_.pop_back();
  return token;
}

void Constraints::ban_bad_words(std::span<const TokenId> output) {
  for (const std::vector<TokenId>& word : request_.bad_words) {
    const std::span<const TokenId> start = std::span(word).first(word.size() - 1);
    if (start.size() <= output.size() && std::ranges::equal(start, output.last(start.size()))) {
      banned_.push_back(word.back());
    }
  }
}

// As for the parser, blanks may come first, unless they count towards a grammar.
bool Constraints::opens_reasoning(TokenId token) {
  const std::vector<TokenId>& opening = request_.reasoning->opening;
  const std::string_view bytes = tokenizer_.token_bytes(token);
  may_open_ = !matcher_ && bytes.find_first_not_of(kBlanks) == bytes.npos;
  if (token != opening.front()) return false;
  forced_.assign(opening.rbegin(), std::prev(opening.rend()));
  return true;
}

void Constraints::accept(TokenId token) {
  if (may_open_) reasoning_ = opens_reasoning(token);
  was_reasoning_ = reasoning_;
  if (reasoning_) {
    follow_reasoning(token);
  } else if (matcher_) {
    matcher_->accept(token);
  }
}

void Constraints::follow_reasoning(TokenId token) {
  const std::string& marker = request_.reasoning->end_marker;
  tail_ += tokenizer_.token_bytes(token);
  reasoning_ = tail_.find(marker) == std::string::npos;
  tail_.erase(0, tail_.size() - std::min(tail_.size(), marker.size()));
}

bool Constraints::is_complete() const { return matcher_ && !reasoning_ && matcher_->is_complete(); }

bool Constraints::is_exhausted() {
  return is_complete() &&
         std::ranges::all_of(matcher_->allowed_tokens(), [](uint32_t word) { return word == 0; });
}

TextStream::EndCheck Constraints::end_check() {
  if (!matcher_ || request_.text.stop.empty()) return {};
  text_matcher_ = matcher_;
  return [this](std::string_view bytes) { return is_complete_after(bytes); };
}

bool Constraints::is_complete_after(std::string_view bytes) {
  return !was_reasoning_ && text_matcher_->try_accept_bytes(bytes) && text_matcher_->is_complete();
}

}  // namespace octavo
