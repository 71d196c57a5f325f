#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/memory_block.h"
#include "ops/sampling.h"

namespace octavo {

struct TokenPair {
  TokenId earlier = 0;
  TokenId last = 0;
};

// The tokens that the model found likely: anywhere, after one token, and after two. Its size is
// fixed, and a new context takes an old one's place. Each salt has its own contexts.
class Successors {
 public:
  // How many of the model's likeliest tokens are worth learning from.
  static constexpr int kLearned = 8;

  struct Candidate {
    TokenId token = 0;
    float weight = 0;
  };

  void learn(uint64_t salt, TokenPair context, std::span<const TokenLogprob> likeliest);
  // Its weight is its chance, and 0 if nothing is known.
  Candidate likeliest(uint64_t salt, TokenPair context) const;

 private:
  static constexpr size_t kEntries = size_t{1} << 17;
  static constexpr int kCandidates = 6;

  struct alignas(64) Entry {
    uint64_t key;
    float count;
    std::array<Candidate, kCandidates> candidates;
  };

  Entry& entry_for(uint64_t key) const { return entries_.as<Entry>()[key % kEntries]; }

  MemoryBlock entries_{sizeof(Entry) * kEntries};
};

}  // namespace octavo
