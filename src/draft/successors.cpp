#include "draft/successors.h"

#include <algorithm>
#include <cmath>

#include "base/random.h"

namespace octavo {
namespace {

struct Order {
  // Of what an entry has learned, at each new lesson.
  float kept;
  // With this many lessons, it counts as much as all shorter contexts.
  float even_count;
};

// For contexts of 0, 1 and 2 tokens.
constexpr std::array<Order, 3> kOrders = {{{0.995F, 20}, {0.95F, 4}, {0.9F, 4}}};

std::array<uint64_t, kOrders.size()> keys_of(uint64_t salt, TokenPair context) {
  const uint64_t none = random_bits(salt, 0);
  const uint64_t one = random_bits(none, context.last);
  return {none, one, random_bits(one, context.earlier)};
}

// A new token takes the lightest one's place, if it is heavier.
void add_weight(std::span<Successors::Candidate> candidates, TokenId token, float weight) {
  auto own = std::ranges::find(candidates, token, &Successors::Candidate::token);
  if (own != candidates.end()) {
    own->weight += weight;
    return;
  }
  own = std::ranges::min_element(candidates, {}, &Successors::Candidate::weight);
  if (own->weight < weight) *own = {token, weight};
}

}  // namespace

void Successors::learn(uint64_t salt, TokenPair context, std::span<const TokenLogprob> likeliest) {
  const auto keys = keys_of(salt, context);
  for (size_t order = 0; order < keys.size(); ++order) {
    Entry& entry = entry_for(keys[order]);
    if (entry.key != keys[order]) entry = {.key = keys[order]};
    entry.count = entry.count * kOrders[order].kept + 1;
    for (Candidate& candidate : entry.candidates) candidate.weight *= kOrders[order].kept;
    for (const TokenLogprob& next : likeliest) {
      add_weight(entry.candidates, next.token, std::exp(next.logprob));
    }
  }
}

Successors::Candidate Successors::likeliest(uint64_t salt, TokenPair context) const {
  const auto keys = keys_of(salt, context);
  std::array<Candidate, kOrders.size() * kCandidates> mixed{};
  for (size_t order = 0; order < keys.size(); ++order) {
    const Entry& entry = entry_for(keys[order]);
    if (entry.key != keys[order]) continue;
    const float total = entry.count + kOrders[order].even_count;
    for (Candidate& candidate : mixed) candidate.weight *= kOrders[order].even_count / total;
    for (const auto [token, weight] : entry.candidates) {
      // A word that is common anywhere seldom follows itself.
      if (order > 0 || token != context.last) add_weight(mixed, token, weight / total);
    }
  }
  return std::ranges::max(mixed, {}, &Candidate::weight);
}

}  // namespace octavo
