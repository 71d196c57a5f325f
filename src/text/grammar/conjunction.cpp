#include "text/grammar/conjunction.h"

#include <algorithm>

#include "text/utf8.h"

namespace octavo::grammar {
namespace {

bool allows(Term term, const std::string& text, const Scalar& value, Patterns& patterns,
            Budget& budget) {
  const Schema& schema = *term.schema;
  budget.spend(4 + text.size() / 4);
  if ((schema.types & value.type) == 0) return false;
  if (schema.values && !schema.values->contains(text)) return false;
  if (value.type == kInteger || value.type == kFraction) {
    return schema.number.allows(value.number, budget);
  }
  if (value.type != kString) return true;
  return schema.length.holds(count_characters(value.string)) &&
         std::ranges::all_of(schema.patterns, [&](const std::string& pattern) {
           return patterns.matches(pattern, term.is_rival, value.string);
         });
}

}  // namespace

Conjunction Conjunction::of(const Terms& terms, Budget& budget) {
  Conjunction all;
  for (const Term term : terms) all.add(term, budget);
  return all;
}

void Conjunction::add(Term term, Budget& budget) {
  budget.spend(8 + terms.size());
  if (std::ranges::find(terms, term) != terms.end()) return;
  terms.push_back(term);
  for (const Alternatives& set : term.schema->alternatives) choices.push_back({&set, term});
  for (const Schema* part : term.schema->all_of) add({part, term.is_rival}, budget);
}

bool Conjunction::has_rival() const { return std::ranges::any_of(terms, &Term::is_rival); }

// A schema that has `properties` and no `type` allows a number too, but its author wants an object.
unsigned Conjunction::types() const {
  unsigned stated = kAnyType;
  unsigned of_rivals = kAnyType;
  unsigned implied = 0;
  for (const auto& [schema, is_rival] : terms) {
    (is_rival ? of_rivals : stated) &= schema->types;
    if (is_rival) continue;
    if (schema->property_order) implied |= kObject;
    if (schema->items != nullptr || !schema->prefix_items.empty()) implied |= kArray;
  }
  return (stated == kAnyType && implied != 0 ? implied : stated) & of_rivals;
}

Count Conjunction::count(Count Schema::* bounds) const {
  Count shared;
  for (const Term term : terms) shared = shared & term.schema->*bounds;
  return shared;
}

NumberRule Conjunction::number_rule() const {
  NumberRule rule;
  for (const Term term : terms) rule.narrow(term.schema->number);
  return rule;
}

const Dfa& Patterns::of(const std::string& pattern, bool is_rival) {
  budget_->spend(4 + pattern.size() / 16);
  const auto [entry, is_new] = automata_.try_emplace({pattern, is_rival});
  if (is_new) {
    entry->second = regex_to_dfa(parse_regex(pattern, "pattern", *budget_),
                                 {.searches = true, .lenient = is_rival}, *budget_);
  }
  return entry->second;
}

bool Patterns::matches(const std::string& pattern, bool is_rival, const std::string& text) {
  budget_->spend(text.size());
  return of(pattern, is_rival).accepts(text);
}

Dfa Patterns::of_all(const Conjunction& all) {
  Dfa dfa = Dfa::of_any_text();
  for (const auto& [schema, is_rival] : all.terms) {
    for (const std::string& pattern : schema->patterns) {
      dfa = intersect(dfa, of(pattern, is_rival), *budget_);
    }
  }
  return dfa;
}

std::optional<std::map<std::string, Scalar>> listed_values(const Conjunction& all,
                                                           Patterns& patterns, Budget& budget) {
  const auto lister =
      std::ranges::find_if(all.terms, [](Term term) { return term.schema->values.has_value(); });
  if (lister == all.terms.end()) return std::nullopt;
  std::map<std::string, Scalar> kept;
  for (const auto& value : *lister->schema->values) {
    const auto is_met = [&](Term term) {
      return allows(term, value.first, value.second, patterns, budget);
    };
    if (std::ranges::all_of(all.terms, is_met)) kept.insert(value);
  }
  return kept;
}

}  // namespace octavo::grammar
