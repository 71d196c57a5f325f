#include "text/grammar/dfa.h"

#include <algorithm>
#include <utility>

#include "text/utf8.h"

namespace octavo::grammar {
namespace {

std::u32string characters_of(std::string_view text) {
  std::u32string characters;
  while (!text.empty()) {
    const Character character = first_character(text);
    characters += character.code;
    text.remove_prefix(character.size_bytes);
  }
  return characters;
}

using Moves = std::map<char32_t, uint32_t>;

Dfa::State state_of(const Moves& moves, bool accepts) {
  Dfa::State state{.accepts = accepts};
  for (const auto& [code, target] : moves) state.edges.push_back({{code, code}, target});
  return state;
}

// Sends the characters that have no edge to `target`.
void fill_gaps(Dfa::State& state, uint32_t target) {
  std::vector<Dfa::Edge> edges;
  char32_t next = 0;
  for (const Dfa::Edge& edge : state.edges) {
    if (edge.range.first > next) edges.push_back({{next, edge.range.first - 1}, target});
    edges.push_back(edge);
    next = edge.range.last + 1;
  }
  if (next <= kLastCharacter) edges.push_back({{next, kLastCharacter}, target});
  state.edges = std::move(edges);
}

}  // namespace

Dfa Dfa::of_any_text() {
  Dfa dfa;
  dfa.states.push_back({.accepts = true});
  fill_gaps(dfa.states[0], 0);
  return dfa;
}

Dfa Dfa::of_words(std::span<const std::string> words, Budget& budget) {
  std::vector<Moves> moves(1);
  std::vector<bool> ends(1);
  for (const std::string& word : words) {
    budget.spend(16 * word.size());
    uint32_t at = 0;
    for (const char32_t code : characters_of(word)) {
      at = moves[at].try_emplace(code, moves.size()).first->second;
      if (at == moves.size()) moves.emplace_back();
    }
    ends.resize(moves.size());
    ends[at] = true;
  }
  Dfa dfa;
  for (size_t at = 0; at < moves.size(); ++at) dfa.states.push_back(state_of(moves[at], ends[at]));
  return dfa;
}

// Knuth-Morris-Pratt: state i has seen the marker's first i characters.
Dfa Dfa::of_text_through(std::string_view marker, Budget& budget) {
  Dfa dfa;
  std::vector<Moves> moves(1);
  uint32_t fallback = 0;
  for (const char32_t code : characters_of(marker)) {
    Moves row = moves[fallback];
    budget.spend(16 * (row.size() + 1));
    fallback = std::exchange(row[code], dfa.states.size() + 1);
    dfa.states.push_back(state_of(row, false));
    fill_gaps(dfa.states.back(), 0);
    moves.back() = std::move(row);
    moves.emplace_back();
  }
  dfa.states.push_back({.accepts = true});
  return dfa;
}

bool Dfa::accepts(std::string_view text) const {
  uint32_t at = 0;
  for (const char32_t code : characters_of(text)) {
    const std::vector<Edge>& edges = states[at].edges;
    const auto found = std::partition_point(
        edges.begin(), edges.end(), [&](const Edge& edge) { return edge.range.last < code; });
    if (found == edges.end() || found->range.first > code) return false;
    at = found->target;
  }
  return states[at].accepts;
}

Dfa intersect(const Dfa& left, const Dfa& right, Budget& budget) {
  using Pair = std::pair<uint32_t, uint32_t>;
  return explore(Pair{0, 0}, budget, [&](Pair pair, auto add_edge) {
    const Dfa::State& one = left.states[pair.first];
    const Dfa::State& other = right.states[pair.second];
    budget.spend(8 + one.edges.size() + other.edges.size());
    auto a = one.edges.begin();
    auto b = other.edges.begin();
    while (a != one.edges.end() && b != other.edges.end()) {
      const CharRange shared{std::max(a->range.first, b->range.first),
                             std::min(a->range.last, b->range.last)};
      if (shared.first <= shared.last) add_edge(shared, Pair{a->target, b->target});
      ++(a->range.last < b->range.last ? a : b);
    }
    return one.accepts && other.accepts;
  });
}

Dfa complement(const Dfa& dfa, Budget& budget) {
  Dfa rest = dfa;
  rest.states.emplace_back();
  for (Dfa::State& state : rest.states) {
    budget.spend(4 + state.edges.size());
    fill_gaps(state, dfa.states.size());
    state.accepts = !state.accepts;
  }
  return rest;
}

}  // namespace octavo::grammar
