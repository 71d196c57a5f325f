#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "text/bpe/vocabulary.h"

namespace octavo::bpe {

struct Merge {
  TokenId left = kNoToken;
  TokenId right = kNoToken;
  TokenId result = kNoToken;
  uint32_t rank = 0;
};

// Merges by their pair, with open addressing: a look-up usually reads one cache line.
class MergeTable {
 public:
  MergeTable() : MergeTable(0) {}
  // Room for this many merges.
  explicit MergeTable(size_t capacity) : slots_(2 * capacity + 1) {}

  // Replaces an earlier merge of the same pair, as the reference does.
  void add(const Merge& merge) { slots_[slot_of(merge.left, merge.right)] = merge; }

  const Merge* find(TokenId left, TokenId right) const {
    const Merge& merge = slots_[slot_of(left, right)];
    return merge.left == kNoToken ? nullptr : &merge;
  }

 private:
  size_t slot_of(TokenId left, TokenId right) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const uint64_t pair = static_cast<uint64_t>(left) * kMaxTokens + right;
    size_t slot = ((pair * kGoldenRatio >> 32) * slots_.size()) >> 32;
    while (slots_[slot].left != kNoToken &&
           (slots_[slot].left != left || slots_[slot].right != right)) {
      if (++slot == slots_.size()) slot = 0;
    }
    return slot;
  }

  std::vector<Merge> slots_;
};

}  // namespace octavo::bpe
