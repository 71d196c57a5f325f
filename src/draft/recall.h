// Drafts that cost nothing: copies of earlier text, and the tokens that the model found likely
// after the same ones.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "draft/earlier_answers.h"
#include "draft/successors.h"
#include "loader/speculation_options.h"
#include "sched/scheduler.h"

namespace octavo {

// One sequence's guesses for a step, and how right its earlier ones were.
class Guesses {
 public:
  std::span<const TokenId> tokens() const { return std::span(tokens_).first(count_); }
  // Of each, given that those before it are right.
  std::span<const float> chances() const { return std::span(chances_).first(count_); }

  // Compares them with the tokens that came, whether they were drafted or not, and drops them.
  void settle(std::span<const TokenId> came);

 private:
  friend class Recall;
  // A copy's kind is by the length of its match. The last kind is a successor's.
  static constexpr int kKinds = 7;
  struct Guess {
    TokenId token = 0;
    int kind = 0;
    // In ordinary chat.
    float usual_chance = 0;
  };
  struct Tally {
    float right = 0;
    float expected = 0;
    float count = 0;
  };

  float chance_of(const Guess& guess) const;

  size_t count_ = 0;
  std::array<Guess, kMaxDrafts> guesses_{};
  std::array<TokenId, kMaxDrafts> tokens_{};
  std::array<float, kMaxDrafts> chances_{};
  std::array<Tally, kKinds> tallies_{};
};

// Only sequences with the same `cache_salt`, and so the same tenant, learn from one another.
class Recall {
 public:
  explicit Recall(const SpeculationOptions& options);

  // False if it only copies from the sequence itself.
  bool learns() const { return memory_.has_value(); }
  void guess(const Sequence& sequence, int most, Guesses& guesses) const;

  // The model's likeliest tokens after these two.
  void learn(uint64_t salt, TokenPair context, std::span<const TokenLogprob> likeliest);
  void keep_answer(uint64_t salt, std::span<const TokenId> answer);

 private:
  struct Memory {
    Successors successors;
    EarlierAnswers answers;
  };

  Match find_match(const Sequence& sequence) const;

  int shortest_;
  int longest_;
  std::optional<Memory> memory_;
};

}  // namespace octavo
