#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/token_id.h"

namespace octavo {

class Tokenizer;

struct TextStreamOptions {
  std::vector<std::string> stop;
  bool include_stop_str_in_output = false;
  bool skip_special_tokens = true;
};

// Turns generated tokens into text that is safe to send: whole characters only, and never the
// start of what may turn out to be a stop string.
class TextStream {
 public:
  // The tokenizer must outlive the stream.
  TextStream(const Tokenizer& tokenizer, TextStreamOptions options);

  // The text that this token releases. After a stop string nothing more is released.
  std::string push(TokenId id);
  // The same, but a stop string that ends within this token does not count: for `min_tokens`.
  std::string push_without_stopping(TokenId id);
  // Whatever was held back, for when generation ends without a stop string.
  std::string flush();

  const std::optional<std::string>& matched_stop() const { return matched_stop_; }

 private:
  // Knuth-Morris-Pratt, so that a token costs the same however long the stop string is.
  class StopMatcher {
   public:
    explicit StopMatcher(std::string stop);
    // Whether the text so far ends with the stop string.
    bool advance(char byte);
    const std::string& stop() const { return stop_; }
    // How much of an unfinished stop string the text ends with.
    size_t begun_bytes() const { return begun_bytes_; }

   private:
    size_t extend(size_t matched_bytes, char byte) const;

    std::string stop_;
    std::vector<size_t> fallback_;
    size_t begun_bytes_ = 0;
  };

  std::string take_characters(TokenId id);
  const std::string* advance_matchers(char byte);
  std::string release_safe_text();

  const Tokenizer* tokenizer_;
  TextStreamOptions options_;
  std::vector<StopMatcher> matchers_;
  std::string unfinished_character_;
  std::string held_;
  std::optional<std::string> matched_stop_;
};

}  // namespace octavo
