// Deterministic automata over characters. Unlike rules, they can be intersected and negated.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/expression.h"

namespace octavo::grammar {

struct Dfa {
  struct Edge {
    CharRange range;
    uint32_t target = 0;
  };
  struct State {
    // Sorted and disjoint. A character without an edge is refused.
    std::vector<Edge> edges;
    bool accepts = false;
  };

  // The first is the start.
  std::vector<State> states;

  static Dfa of_any_text();
  static Dfa of_words(std::span<const std::string> words, Budget& budget);
  // Texts that end with the first occurrence of `marker`.
  static Dfa of_text_through(std::string_view marker, Budget& budget);

  bool accepts(std::string_view text) const;
};

Dfa intersect(const Dfa& left, const Dfa& right, Budget& budget);
Dfa complement(const Dfa& dfa, Budget& budget);

struct RegexMode {
  // As JSON Schema's `pattern`: a match may be anywhere in the text.
  bool searches = false;
  // Takes the texts that match in some dialect, not only those that match in all.
  bool lenient = false;
};

Dfa regex_to_dfa(const Expression& regex, RegexMode mode, Budget& budget);

// Numbers the states that can be reached from `start`. `describe(key, edge)` returns whether the
// state accepts, and calls `edge(range, key)` for each of its edges, in order.
template <class Key, class Describe>
Dfa explore(const Key& start, Budget& budget, Describe describe) {
  std::map<Key, uint32_t> numbers{{start, 0}};
  std::vector<const Key*> keys{&numbers.begin()->first};
  Dfa dfa;
  while (dfa.states.size() < keys.size()) {
    Dfa::State state;
    state.accepts = describe(*keys[dfa.states.size()], [&](CharRange range, const Key& target) {
      budget.spend(4);
      const auto [entry, is_new] = numbers.try_emplace(target, keys.size());
      if (is_new) keys.push_back(&entry->first);
      state.edges.push_back({range, entry->second});
    });
    if (keys.size() > kMaxDfaStates) {
      throw_input_error(
          "a regex, pattern, list of names or multipleOf needs more than {} states. Simplify it.",
          kMaxDfaStates);
    }
    dfa.states.push_back(std::move(state));
  }
  return dfa;
}

}  // namespace octavo::grammar
