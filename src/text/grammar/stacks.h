// Sets of stacks, shared as a graph. Stacks with the same top frame keep it once, over the set of
// their rests, so that an ambiguous grammar does not double them at each level.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "text/grammar/rules.h"

namespace octavo::grammar {

// Equal sets have equal ids.
using StackSet = uint32_t;
inline constexpr StackSet kNoStacks = 0;

// A node that is still to be matched, and what comes after it.
struct Frame {
  NodeId node = 0;
  // A machine's state.
  uint32_t state = 0;
  // A repeat's turns, or a machine's characters.
  uint32_t count = 0;
  StackSet below = kNoStacks;

  auto operator<=>(const Frame&) const = default;
};

struct FrameHash {
  size_t operator()(const Frame& frame) const;
};

class StackPool {
 public:
  // The rules must outlive it.
  explicit StackPool(const Rules& rules);

  // Lasts until a set is added.
  std::span<const Frame> tops(StackSet set) const {
    return {frames_.data() + sets_[set].offset, sets_[set].size};
  }

  // These throw an InputError for a stack that is too deep.
  StackSet push(const Frame& frame, Budget& budget) { return intern({&frame, 1}, budget); }
  StackSet gather(std::vector<Frame> frames, Budget& budget);
  StackSet unite(std::vector<StackSet> sets, Budget& budget);
  StackSet copy_from(const StackPool& other, StackSet set, Budget& budget);

  size_t size_bytes() const;

 private:
  struct Entry {
    uint32_t offset = 0;
    uint32_t size = 0;
    uint32_t depth = 0;
    uint32_t hash = 0;
  };
  using Copies = std::unordered_map<StackSet, StackSet>;

  StackSet intern(std::span<const Frame> frames, Budget& budget);
  void grow();
  bool covers(const Frame& earlier, const Frame& later) const;
  StackSet copy_from(const StackPool& other, StackSet set, Copies& copies, Budget& budget);

  const Rules* rules_;
  std::vector<Frame> frames_;
  std::vector<Entry> sets_;
  // Open addressing.
  std::vector<StackSet> slots_;
  // By the pair of operands. Without it, shared rests would be merged once for each path to them.
  std::unordered_map<uint64_t, StackSet> unions_;
};

}  // namespace octavo::grammar
