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
  const Tokenizer* tokenizer_;
  TextStreamOptions options_;
  std::optional<std::string> matched_stop_;
};

}  // namespace octavo
