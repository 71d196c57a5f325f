#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "embed/embedder_plan.h"
#include "engine/request.h"
#include "text/words/word_tokenizer.h"

namespace octavo {

class Tokenizer;

// What a request allows to be done with a text that is too long.
struct Truncation {
  // Empty if such a text is refused.
  std::optional<int> kept_tokens;
  bool keeps_end = false;
};

// From texts to what a model for vectors or scores reads. Any number of threads may share one.
class EmbedderText {
 public:
  // For an encoder. Throws an InputError.
  EmbedderText(const SourceOptions& options, const EmbedderPlan& plan);
  EmbedderText(const Tokenizer& tokenizer, SentenceSettings settings, int vocab_size,
               int max_tokens);

  int vocab_size() const { return vocab_size_; }
  int max_tokens() const { return max_tokens_; }
  bool keeps_end() const { return settings_.keeps_end; }

  // Without the model's default prompt, and without a frame.
  std::vector<TokenId> encode(std::string_view text) const;
  std::vector<TokenId> encode_with_prompt(std::string_view text) const;
  std::string decode(std::span<const TokenId> tokens) const;
  std::string token_name(TokenId token) const;
  const TextFrame& frame() const;

  // These throw an InputError whose message goes on from the text's name.
  Request for_text(std::string_view text, bool adds_frame, Truncation truncation) const;
  Request for_tokens(std::span<const TokenId> tokens, const TextFrame& frame,
                     Truncation truncation) const;
  // The longer of the two is cut first.
  Request for_pair(std::span<const TokenId> first, std::span<const TokenId> second,
                   Truncation truncation) const;

 private:
  // How many tokens of a text fit inside the frame.
  size_t room_for(size_t tokens, const TextFrame& frame, Truncation truncation) const;

  // An encoder has the first, and a decoder the second.
  std::optional<WordTokenizer> words_;
  const Tokenizer* pieces_ = nullptr;
  SentenceSettings settings_;
  int vocab_size_;
  int max_tokens_;
};

}  // namespace octavo
