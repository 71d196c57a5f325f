// The syntax tree of a regex, and of a rule in EBNF.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/char_set.h"
#include "text/grammar/limits.h"

namespace octavo::grammar {

// Dialects disagree on classes: to Python "é" is a \w, and to JavaScript a \W. An answer should
// match under both, so it is written from `sure`, and a negation leaves out all of `possible`.
struct CharClass {
  CharSet sure;
  CharSet possible;

  static CharClass exactly(const CharSet& set) { return {set, set}; }
  CharClass operator~() const { return {~possible, ~sure}; }
};

struct Expression {
  enum class Kind { kClass, kSequence, kChoice, kRepeat, kRule, kStart, kEnd, kAhead, kNotAhead };

  Kind kind = Kind::kSequence;
  std::vector<Expression> parts;
  CharClass characters;
  Count count;
  // An index into the rules of an EBNF grammar.
  size_t rule = 0;

  static Expression of_class(CharClass characters) {
    return {.kind = Kind::kClass, .characters = std::move(characters)};
  }
  static Expression around(Kind kind, Expression part, Count count = {}) {
    Expression whole{.kind = kind, .count = count};
    whole.parts.push_back(std::move(part));
    return whole;
  }
};

// Both throw an InputError that starts with `origin`.
Expression parse_regex(std::string_view text, std::string_view origin, Budget& budget);
// The first rule is the root.
std::vector<Expression> parse_ebnf(std::string_view text, std::string_view origin, Budget& budget);

}  // namespace octavo::grammar
