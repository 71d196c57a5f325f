#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace octavo::jinja {

enum class TokenKind {
  kText,
  kPrintBegin,
  kBlockBegin,
  // Closes either kind of tag.
  kTagEnd,
  kName,
  kString,
  kInteger,
  kFloat,
  kSymbol,
  kEnd,
};

struct Token {
  TokenKind kind = TokenKind::kEnd;
  // A string's escapes are resolved.
  std::string text;
  int line = 0;
};

// Applies white space control as Transformers sets it up, with trim_blocks and lstrip_blocks, and
// reads every line end as LF. The last token is kEnd. Throws an InputError that starts "line N: ".
std::vector<Token> tokenize(std::string_view source);

}  // namespace octavo::jinja
