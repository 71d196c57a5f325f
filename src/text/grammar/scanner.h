#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/expression.h"

namespace octavo::grammar {

// Reads what regexes and EBNF share: escapes, classes and quantifiers.
class Scanner {
 public:
  // Throws an InputError if the text is not UTF-8.
  Scanner(std::string_view text, std::string_view origin, Budget& budget);

  std::string_view rest() const { return text_.substr(at_); }
  bool at_end() const { return at_ == text_.size(); }
  bool sees(std::string_view word) const { return rest().starts_with(word); }
  bool take(std::string_view word);
  void skip(size_t size_bytes) { at_ += size_bytes; }
  void expect(std::string_view word);
  char32_t take_character();

  // These three start after the backslash or the bracket.
  char32_t take_escaped_character();
  CharClass take_escape();
  CharClass take_class();

  std::optional<Count> take_quantifier();
  void check_depth(int depth) const;
  Expression leaf(CharClass characters);

  // Adds the origin, line and column.
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  char32_t take_hex(size_t digits);
  char32_t take_unicode_escape();
  std::optional<CharClass> take_named_class();
  CharClass take_class_member();
  std::optional<uint32_t> take_number();
  std::optional<Count> take_braces();

  std::string_view text_;
  std::string_view origin_;
  Budget* budget_;
  size_t at_ = 0;
};

}  // namespace octavo::grammar
