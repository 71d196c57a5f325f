#include "draft/recall.h"

#include <algorithm>

namespace octavo {
namespace {

struct CopyKind {
  int least_length;
  float usual_chance;
};

// From SmolLM2-1.7B's answers to questions. Where a text is edited, a sequence soon learns better.
constexpr std::array<CopyKind, 6> kCopyKinds = {
    {{1, 0.1F}, {3, 0.15F}, {4, 0.25F}, {6, 0.45F}, {10, 0.75F}, {20, 0.9F}}};

// The longest match within the sequence, and of equal ones the last.
Match find_own_match(std::span<const TokenId> tokens, int shortest, int longest) {
  size_t best_end = 0;
  int best_length = shortest - 1;
  for (size_t end = tokens.size() - 1; end > 0 && best_length < longest; --end) {
    const int length = common_ending(tokens.first(end), tokens, longest);
    if (length <= best_length) continue;
    best_length = length;
    best_end = end;
  }
  if (best_end == 0) return {};
  // A match near the end means that the text repeats, and so does the copy.
  Match match = {.length = common_ending(tokens.first(best_end), tokens, kTellingMatch),
                 .count = kMaxDrafts};
  const std::span<const TokenId> after = tokens.subspan(best_end);
  for (size_t i = 0; i < match.next.size(); ++i) match.next[i] = after[i % after.size()];
  return match;
}

}  // namespace

float Guesses::chance_of(const Guess& guess) const {
  // A new sequence counts as if it had had so many guesses of the usual luck.
  constexpr float kAssumed = 3;
  constexpr float kSurest = 0.99F;
  const Tally& tally = tallies_[guess.kind];
  const float chance =
      guess.kind == kKinds - 1
          ? guess.usual_chance * (tally.right + kAssumed) / (tally.expected + kAssumed)
          : (tally.right + kAssumed * guess.usual_chance) / (tally.count + kAssumed);
  return std::min(chance, kSurest);
}

void Guesses::settle(std::span<const TokenId> came) {
  constexpr float kKept = 0.98F;
  for (size_t i = 0; i < std::min(count_, came.size()); ++i) {
    const bool is_right = tokens_[i] == came[i];
    Tally& tally = tallies_[guesses_[i].kind];
    tally = {tally.right * kKept + (is_right ? 1.0F : 0.0F),
             tally.expected * kKept + guesses_[i].usual_chance, tally.count * kKept + 1};
    if (!is_right) break;
  }
  count_ = 0;
}

Recall::Recall(const SpeculationOptions& options)
    : shortest_(options.shortest_match), longest_(options.longest_match) {
  if (options.method == DraftMethod::kAuto) memory_.emplace();
}

Match Recall::find_match(const Sequence& sequence) const {
  const Match own = find_own_match(*sequence.tokens, shortest_, longest_);
  if (!memory_) return own;
  const Match earlier = memory_->answers.find(sequence.cache_salt, *sequence.tokens);
  return earlier.length > own.length ? earlier : own;
}

void Recall::guess(const Sequence& sequence, int most, Guesses& guesses) const {
  static_assert(kCopyKinds.size() + 1 == Guesses::kKinds);
  const std::span<const TokenId> known = *sequence.tokens;
  Match match = find_match(sequence);
  TokenPair context = {known[known.size() - 2], known.back()};
  guesses.count_ = 0;
  for (int place = 0; place < most; ++place) {
    Guesses::Guess best;
    if (place < match.count) {
      const auto kind = std::prev(
          std::ranges::upper_bound(kCopyKinds, match.length + place, {}, &CopyKind::least_length));
      best = {match.next[place], static_cast<int>(kind - kCopyKinds.begin()), kind->usual_chance};
    }
    float chance = place < match.count ? guesses.chance_of(best) : 0;
    if (memory_) {
      const auto [token, share] = memory_->successors.likeliest(sequence.cache_salt, context);
      const Guesses::Guess successor = {token, Guesses::kKinds - 1, share};
      if (guesses.chance_of(successor) > chance) {
        chance = guesses.chance_of(successor);
        // A copy that is confirmed goes on, and counts as one.
        if (place >= match.count || token != best.token) {
          best = successor;
          match.count = 0;
        }
      }
    }
    if (chance == 0) return;
    guesses.guesses_[place] = best;
    guesses.tokens_[place] = best.token;
    guesses.chances_[guesses.count_++] = chance;
    context = {context.last, best.token};
  }
}

void Recall::learn(uint64_t salt, TokenPair context, std::span<const TokenLogprob> likeliest) {
  memory_->successors.learn(salt, context, likeliest);
}

void Recall::keep_answer(uint64_t salt, std::span<const TokenId> answer) {
  if (memory_) memory_->answers.keep(salt, answer);
}

}  // namespace octavo
