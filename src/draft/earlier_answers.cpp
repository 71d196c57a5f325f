#include "draft/earlier_answers.h"

#include <algorithm>

#include "base/random.h"

namespace octavo {
namespace {

constexpr size_t kKeyTokens = 4;
// It stands before and after each answer, so that no match or copy reaches another's.
constexpr TokenId kBorder = -1;

uint64_t key_of_ending(uint64_t salt, std::span<const TokenId> tokens) {
  for (const TokenId token : tokens.last(kKeyTokens)) salt = random_bits(salt, token);
  return salt;
}

}  // namespace

int common_ending(std::span<const TokenId> first, std::span<const TokenId> second, int most) {
  first = first.last(std::min<size_t>(first.size(), most));
  return static_cast<int>(
      std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend()).first -
      first.rbegin());
}

void EarlierAnswers::keep(uint64_t salt, std::span<const TokenId> answer) {
  at(kept_tokens_++) = kBorder;
  for (size_t count = 0; count < answer.size(); ++count) {
    if (count >= kKeyTokens) {
      const uint64_t key = key_of_ending(salt, answer.first(count));
      place_for(key) = {key, kept_tokens_};
    }
    at(kept_tokens_++) = answer[count];
  }
  at(kept_tokens_++) = kBorder;
}

Match EarlierAnswers::find(uint64_t salt, std::span<const TokenId> tokens) const {
  if (tokens.size() < kKeyTokens) return {};
  const uint64_t key = key_of_ending(salt, tokens);
  const Place place = place_for(key);
  if (place.key != key || kept_tokens_ - place.end + kTellingMatch > kTokens) return {};
  Match match;
  const int most = std::min<int>(kTellingMatch, static_cast<int>(tokens.size()));
  while (match.length < most && at(place.end - 1 - match.length) == tokens.rbegin()[match.length]) {
    ++match.length;
  }
  for (; match.count < kMaxDrafts && at(place.end + match.count) != kBorder; ++match.count) {
    match.next[match.count] = at(place.end + match.count);
  }
  return match;
}

}  // namespace octavo
