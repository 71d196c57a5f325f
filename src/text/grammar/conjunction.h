// The schemas that one value must meet together, and what they ask of a scalar.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "text/grammar/schema.h"

namespace octavo::grammar {

// A schema of a conjunction. A rival is another branch of a `oneOf`: it only filters the texts
// that the other schemas write, to show whether any of them meets both.
struct Term {
  const Schema* schema = nullptr;
  bool is_rival = false;
  auto operator<=>(const Term&) const = default;
};

using Terms = std::vector<Term>;

struct Conjunction {
  struct OpenChoice {
    const Alternatives* alternatives = nullptr;
    Term owner;
  };

  // With `$ref` and `allOf` followed.
  Terms terms;
  // The `anyOf` and `oneOf` from which no branch has been added yet.
  std::vector<OpenChoice> choices;

  static Conjunction of(const Terms& terms, Budget& budget);
  void add(Term term, Budget& budget);

  bool has_rival() const;
  unsigned types() const;
  Count count(Count Schema::* bounds) const;
  NumberRule number_rule() const;
};

// Each pattern's automaton, made once.
class Patterns {
 public:
  explicit Patterns(Budget& budget) : budget_(&budget) {}

  // A rival's pattern takes the texts that match in any dialect.
  const Dfa& of(const std::string& pattern, bool is_rival);
  bool matches(const std::string& pattern, bool is_rival, const std::string& text);
  Dfa of_all(const Conjunction& all);

 private:
  Budget* budget_;
  std::map<std::pair<std::string, bool>, Dfa> automata_;
};

// If a term lists values, those that all terms allow, by their JSON text.
std::optional<std::map<std::string, Scalar>> listed_values(const Conjunction& all,
                                                           Patterns& patterns, Budget& budget);

}  // namespace octavo::grammar
