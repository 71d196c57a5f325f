#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/request.h"
#include "ops/backend.h"
#include "text/grammar/grammar.h"

namespace octavo {

// Which tokens a request may produce next: its reasoning budget, then its grammar, and throughout
// its `min_tokens`, bad words and allowed tokens. Methods throw the grammar's InputErrors.
class Constraints {
 public:
  // The request, the stop tokens and the tokenizer must outlive it.
  Constraints(const Request& request, std::span<const TokenId> stop_tokens,
              const Tokenizer& tokenizer, int vocab_size);

  // Adds to a row that has its history. The additions last until the next call on this object.
  void restrict(SampleRow& row);
  // For every token but a stop token.
  void accept(TokenId token);

  // Whether the answer so far meets its grammar in whole.
  bool is_complete() const;
  // Whether, besides, the grammar allows nothing more.
  bool is_exhausted();
  // For the request's TextStream, which must get each token after `accept` does. With it, a stop
  // string cuts the answer only where that meets its grammar in whole.
  TextStream::EndCheck end_check();

 private:
  bool is_complete_after(std::string_view bytes);
  std::optional<TokenId> forced_token(int output_tokens);
  bool opens_reasoning(TokenId token);
  void follow_reasoning(TokenId token);
  void ban_bad_words(std::span<const TokenId> output);

  const Request& request_;
  std::span<const TokenId> stop_tokens_;
  const Tokenizer& tokenizer_;
  int vocab_size_;
  std::optional<GrammarMatcher> matcher_;
  // Follows the text byte by byte, since a stop string can begin within a token.
  std::optional<GrammarMatcher> text_matcher_;
  std::vector<TokenId> allowed_;

  // It has yet to show whether it reasons.
  bool may_open_;
  bool reasoning_;
  // Of the last token, which may have ended the reasoning.
  bool was_reasoning_;
  // The last bytes of the reasoning, in which a marker may have begun.
  std::string tail_;
  // The rest of a marker that is being forced, last token first.
  std::vector<TokenId> forced_;

  std::vector<TokenId> banned_;
  std::vector<uint32_t> mask_;
};

}  // namespace octavo
