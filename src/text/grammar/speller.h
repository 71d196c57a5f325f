#pragma once

#include <map>
#include <span>
#include <string>

#include "text/grammar/dfa.h"
#include "text/grammar/rules.h"

namespace octavo::grammar {

// Turns what is said about characters into rules about bytes.
class Speller {
 public:
  // Inside a JSON string, quotes, backslashes and control characters are escaped.
  enum class Encoding { kUtf8, kJsonString };

  Speller(RuleBuilder& builder, Encoding encoding) : builder_(&builder), encoding_(encoding) {}

  NodeId character(const CharSet& set);
  NodeId automaton(const Dfa& dfa, Count length = {});
  NodeId regex(const Expression& expression, RegexMode mode);
  // Returns the first rule.
  NodeId ebnf(std::span<const Expression> rules);

 private:
  NodeId utf8(const CharSet& set);
  NodeId continuation(const CharSet& set, char32_t base, int bytes);
  NodeId escaped(const CharSet& set);
  NodeId any_unicode_escape();
  NodeId lower(const Expression& expression, std::span<const NodeId> rules);

  RuleBuilder* builder_;
  Encoding encoding_;
  std::map<CharSet, NodeId> characters_;
};

// One of these texts. They share their beginnings, so that a long list is quick to match.
NodeId spell_literals(RuleBuilder& builder, std::vector<std::string> texts);

}  // namespace octavo::grammar
