#include "text/text_stream.h"

#include <algorithm>
#include <utility>

#include "text/tokenizer.h"
#include "text/utf8.h"

namespace octavo {

TextStream::StopMatcher::StopMatcher(std::string stop)
    : stop_(std::move(stop)), fallback_(stop_.size() + 1) {
  for (size_t at = 1; at < stop_.size(); ++at) fallback_[at + 1] = extend(fallback_[at], stop_[at]);
}

size_t TextStream::StopMatcher::extend(size_t matched_bytes, char byte) const {
  while (matched_bytes > 0 && stop_[matched_bytes] != byte) {
    matched_bytes = fallback_[matched_bytes];
  }
  return matched_bytes + (stop_[matched_bytes] == byte ? 1 : 0);
}

bool TextStream::StopMatcher::advance(char byte) {
  begun_bytes_ = extend(begun_bytes_, byte);
  if (begun_bytes_ < stop_.size()) return false;
  begun_bytes_ = fallback_.back();
  return true;
}

TextStream::TextStream(const Tokenizer& tokenizer, TextStreamOptions options)
    : tokenizer_(&tokenizer), options_(std::move(options)) {
  for (const std::string& stop : options_.stop) {
    // A stop string that is not text could cut a character in two.
    if (!stop.empty()) matchers_.emplace_back(replace_invalid_utf8(stop));
  }
}

std::string TextStream::push(TokenId id) {
  if (matched_stop_) return {};
  for (const char byte : take_characters(id)) {
    held_ += byte;
    if (const std::string* stop = advance_matchers(byte)) {
      matched_stop_ = *stop;
      if (!options_.include_stop_str_in_output) held_.resize(held_.size() - stop->size());
      return std::exchange(held_, {});
    }
  }
  return release_safe_text();
}

std::string TextStream::push_without_stopping(TokenId id) {
  if (matched_stop_) return {};
  for (const char byte : take_characters(id)) {
    held_ += byte;
    advance_matchers(byte);
  }
  return release_safe_text();
}

std::string TextStream::flush() {
  if (matched_stop_) return {};
  // What a matcher has begun is released now, so it cannot be cut off later.
  for (StopMatcher& matcher : matchers_) matcher = StopMatcher(matcher.stop());
  return std::exchange(held_, {}) + replace_invalid_utf8(std::exchange(unfinished_character_, {}));
}

std::string TextStream::take_characters(TokenId id) {
  if (options_.skip_special_tokens && tokenizer_->is_special(id)) return {};
  std::string& bytes = unfinished_character_;
  bytes += tokenizer_->token_bytes(id);
  const size_t whole_bytes = bytes.size() - count_unfinished_bytes(bytes);
  std::string text = replace_invalid_utf8(std::string_view(bytes).substr(0, whole_bytes));
  bytes.erase(0, whole_bytes);
  return text;
}

// The longest of the stop strings that end here, if any.
const std::string* TextStream::advance_matchers(char byte) {
  const std::string* longest = nullptr;
  for (StopMatcher& matcher : matchers_) {
    if (matcher.advance(byte) && (longest == nullptr || matcher.stop().size() > longest->size())) {
      longest = &matcher.stop();
    }
  }
  return longest;
}

std::string TextStream::release_safe_text() {
  size_t begun_bytes = 0;
  for (const StopMatcher& matcher : matchers_) {
    begun_bytes = std::max(begun_bytes, matcher.begun_bytes());
  }
  std::string text = held_.substr(0, held_.size() - begun_bytes);
  held_.erase(0, text.size());
  return text;
}

}  // namespace octavo
