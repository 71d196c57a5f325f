#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/memory_block.h"
#include "ops/batch.h"

namespace octavo {

// A longer match says no more about what follows.
inline constexpr int kTellingMatch = 32;

// An earlier place that ends as a sequence does now.
struct Match {
  int length = 0;
  // What followed it.
  int count = 0;
  std::array<TokenId, kMaxDrafts> next{};
};

// How many last tokens the two share, up to `most`.
int common_ending(std::span<const TokenId> first, std::span<const TokenId> second, int most);

// The latest answers, up to a fixed number of tokens. Each is found only with its own salt.
class EarlierAnswers {
 public:
  static constexpr uint64_t kTokens = uint64_t{1} << 18;

  void keep(uint64_t salt, std::span<const TokenId> answer);
  Match find(uint64_t salt, std::span<const TokenId> tokens) const;

 private:
  // Where a few tokens last stood. Places count from the first token that was ever kept.
  struct Place {
    uint64_t key;
    uint64_t end;
  };

  TokenId& at(uint64_t place) const { return ring_.as<TokenId>()[place % kTokens]; }
  Place& place_for(uint64_t key) const { return places_.as<Place>()[key % kTokens]; }

  MemoryBlock ring_{sizeof(TokenId) * kTokens};
  MemoryBlock places_{sizeof(Place) * kTokens};
  uint64_t kept_tokens_ = 0;
};

}  // namespace octavo
