#include "text/grammar/stacks.h"

#include <algorithm>

#include "base/random.h"

namespace octavo::grammar {
namespace {

bool same_top(const Frame& a, const Frame& b) {
  return a.node == b.node && a.state == b.state && a.count == b.count;
}

}  // namespace

size_t FrameHash::operator()(const Frame& frame) const {
  return mix_bits(mix_bits(uint64_t{frame.node} << 32 | frame.state) +
                  (uint64_t{frame.count} << 32 | frame.below));
}

StackPool::StackPool(const Rules& rules) : rules_(&rules), sets_(1), slots_(256) {}

// A repeat that has its least count allows all that it would after more turns.
bool StackPool::covers(const Frame& earlier, const Frame& later) const {
  if (earlier.node != later.node || earlier.below != later.below) return false;
  const Node& node = rules_->nodes[earlier.node];
  return node.kind == Node::Kind::kRepeat && earlier.count >= node.count.min;
}

void StackPool::grow() {
  slots_.assign(2 * slots_.size(), kNoStacks);
  for (StackSet set = 1; set < sets_.size(); ++set) {
    size_t slot = sets_[set].hash;
    while (slots_[slot &= slots_.size() - 1] != kNoStacks) ++slot;
    slots_[slot] = set;
  }
}

StackSet StackPool::intern(std::span<const Frame> frames, Budget& budget) {
  if (frames.empty()) return kNoStacks;
  budget.spend(frames.size());
  Entry entry{static_cast<uint32_t>(frames_.size()), static_cast<uint32_t>(frames.size())};
  for (const Frame& frame : frames) {
    entry.hash = 31 * entry.hash + FrameHash()(frame);
    entry.depth = std::max(entry.depth, sets_[frame.below].depth + 1);
  }
  if (entry.depth > kMaxStackFrames) {
    throw_input_error("the answer is nested too deeply: its grammar has more than {} parts open.",
                      kMaxStackFrames);
  }
  if (2 * sets_.size() > slots_.size()) grow();
  size_t slot = entry.hash;
  for (; slots_[slot &= slots_.size() - 1] != kNoStacks; ++slot) {
    const StackSet set = slots_[slot];
    if (sets_[set].hash == entry.hash && std::ranges::equal(tops(set), frames)) return set;
  }
  frames_.insert(frames_.end(), frames.begin(), frames.end());
  sets_.push_back(entry);
  return slots_[slot] = sets_.size() - 1;
}

StackSet StackPool::gather(std::vector<Frame> frames, Budget& budget) {
  budget.spend(2 + 2 * frames.size());
  std::sort(frames.begin(), frames.end());
  size_t kept = 0;
  for (size_t begin = 0, end = 0; begin < frames.size(); begin = end) {
    while (end < frames.size() && same_top(frames[begin], frames[end])) ++end;
    Frame merged = frames[begin];
    if (end - begin > 1) {
      std::vector<StackSet> rests;
      for (size_t at = begin; at < end; ++at) rests.push_back(frames[at].below);
      merged.below = unite(std::move(rests), budget);
    }
    if (kept == 0 || !covers(frames[kept - 1], merged)) frames[kept++] = merged;
  }
  return intern({frames.data(), kept}, budget);
}

StackSet StackPool::unite(std::vector<StackSet> sets, Budget& budget) {
  std::sort(sets.begin(), sets.end());
  sets.erase(std::unique(sets.begin(), sets.end()), sets.end());
  if (sets.size() < 2) return sets.empty() ? kNoStacks : sets[0];
  const bool is_pair = sets.size() == 2;
  const uint64_t pair = uint64_t{sets[0]} << 32 | sets[1];
  if (is_pair && unions_.contains(pair)) return unions_[pair];
  std::vector<Frame> frames;
  for (const StackSet set : sets) frames.insert(frames.end(), tops(set).begin(), tops(set).end());
  const StackSet united = gather(std::move(frames), budget);
  if (is_pair) unions_[pair] = united;
  return united;
}

StackSet StackPool::copy_from(const StackPool& other, StackSet set, Budget& budget) {
  Copies copies;
  return copy_from(other, set, copies, budget);
}

StackSet StackPool::copy_from(const StackPool& other, StackSet set, Copies& copies,
                              Budget& budget) {
  if (copies.contains(set)) return copies[set];
  std::vector<Frame> frames(other.tops(set).begin(), other.tops(set).end());
  for (Frame& frame : frames) frame.below = copy_from(other, frame.below, copies, budget);
  return copies[set] = intern(frames, budget);
}

size_t StackPool::size_bytes() const {
  constexpr size_t kMapEntryBytes = 48;
  return frames_.size() * sizeof(Frame) + sets_.size() * sizeof(Entry) +
         slots_.size() * sizeof(StackSet) + unions_.size() * kMapEntryBytes;
}

}  // namespace octavo::grammar
