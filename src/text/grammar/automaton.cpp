#include "text/grammar/automaton.h"

#include <algorithm>

namespace octavo::grammar {
namespace {

using Kind = Node::Kind;

// At the bottom of every stack. It sorts after every real node.
constexpr NodeId kEndOfText = UINT32_MAX;

// Unfolds the tops of stacks until each is a byte or the end of the text.
class Expansion {
 public:
  Expansion(const Rules& rules, StackPool& pool, Budget& budget)
      : rules_(rules), pool_(pool), budget_(budget) {}

  StackSet run(StackSet stacks) {
    resume(stacks);
    while (!pending_.empty()) {
      const Frame frame = pending_.back();
      pending_.pop_back();
      if (frame.node == kEndOfText) {
        leaves_.push_back(frame);
      } else if (rules_.productive[frame.node] && is_new(frame)) {
        unfold(frame);
      }
    }
    return pool_.gather(std::move(leaves_), budget_);
  }

 private:
  // A repeat that has its least count can do all that it could do after more turns. So a body that
  // may be empty is not counted up to the bound.
  bool is_new(Frame frame) {
    budget_.spend(2);
    const Node& node = rules_.nodes[frame.node];
    const uint32_t count = frame.count;
    if (node.kind == Kind::kRepeat) frame.count = std::min(count, node.count.min);
    const auto [entry, is_first] = fewest_turns_.try_emplace(frame, count);
    if (!is_first && entry->second <= count) return false;
    entry->second = count;
    return true;
  }

  void resume(StackSet stacks) {
    const std::span<const Frame> tops = pool_.tops(stacks);
    budget_.spend(tops.size());
    pending_.insert(pending_.end(), tops.begin(), tops.end());
  }

  void enter(NodeId node, StackSet below) { pending_.push_back({.node = node, .below = below}); }
  void call(NodeId node, const Frame& then) { enter(node, pool_.push(then, budget_)); }

  void unfold(const Frame& frame) {
    const Node& node = rules_.nodes[frame.node];
    switch (node.kind) {
      case Kind::kByte:
        return leaves_.push_back(frame);
      case Kind::kSequence:
        return call(node.first, {.node = node.second, .below = frame.below});
      case Kind::kChoice:
        enter(node.second, frame.below);
        return enter(node.first, frame.below);
      case Kind::kAlias:
        return enter(node.first, frame.below);
      case Kind::kRepeat:
        if (frame.count >= node.count.min) resume(frame.below);
        if (frame.count == node.count.max) return;
        return call(node.first, {frame.node, 0, node.count.after(frame.count), frame.below});
      case Kind::kMachine:
        return unfold_machine(rules_.machines[node.first], frame);
      default:
        return resume(frame.below);
    }
  }

  void unfold_machine(const Machine& machine, const Frame& frame) {
    const Machine::State& state = machine.state(frame.state);
    if (state.accepts && frame.count >= machine.length().min) resume(frame.below);
    const uint32_t count = machine.length().after(frame.count);
    budget_.spend(state.edges.size());
    for (const Machine::Edge edge : state.edges) {
      if (!machine.can_finish(edge.target, count, budget_)) continue;
      call(edge.node, {frame.node, edge.target, count, frame.below});
    }
  }

  const Rules& rules_;
  StackPool& pool_;
  Budget& budget_;
  std::vector<Frame> pending_;
  std::vector<Frame> leaves_;
  std::unordered_map<Frame, uint32_t, FrameHash> fewest_turns_;
};

}  // namespace

Automaton::Automaton(const Rules& rules)
    : rules_(&rules), stacks_{kNoStacks}, moves_(256, kDead), states_{{kNoStacks, kDead}} {}

StateId Automaton::start(Budget& budget) {
  const StackSet end = pool_.push({.node = kEndOfText}, budget);
  return state_of(pool_.push({.node = rules_->root, .below = end}, budget), budget);
}

bool Automaton::is_complete(StateId state) const {
  return state != kDead && pool_.tops(stacks_[state]).back().node == kEndOfText;
}

StateId Automaton::copy_from(const Automaton& other, StateId state, Budget& budget) {
  return state_of(pool_.copy_from(other.pool_, other.stacks_[state], budget), budget);
}

const ByteSet& Automaton::bytes_of(const Frame& frame) const {
  static constexpr ByteSet kNone;
  return frame.node == kEndOfText ? kNone : rules_->byte_sets[rules_->nodes[frame.node].first];
}

// Also settles the moves of all bytes that no stack tells from this one.
StateId Automaton::find_move(StateId state, uint8_t byte, Budget& budget) {
  const std::span<const Frame> tops = pool_.tops(stacks_[state]);
  budget.spend(4 + tops.size() / 4);
  ByteSet alike = ~ByteSet();
  std::vector<StackSet> rests;
  for (const Frame& top : tops) {
    const ByteSet& bytes = bytes_of(top);
    if (bytes.contains(byte)) rests.push_back(top.below);
    alike = alike & (bytes.contains(byte) ? bytes : ~bytes);
  }
  const StateId next = state_of(pool_.unite(std::move(rests), budget), budget);
  alike.for_each([&](uint8_t other) { moves_[size_t{state} * 256 + other] = next; });
  return next;
}

StateId Automaton::state_of(StackSet stacks, Budget& budget) {
  if (const auto found = states_.find(stacks); found != states_.end()) return found->second;
  constexpr size_t kWorkOfRow = 32;
  budget.spend(kWorkOfRow);
  const StackSet expanded = Expansion(*rules_, pool_, budget).run(stacks);
  const auto [entry, is_new] = states_.try_emplace(expanded, stacks_.size());
  const StateId state = entry->second;
  if (is_new) {
    stacks_.push_back(expanded);
    moves_.resize(moves_.size() + 256, kUnknown);
  }
  return states_[stacks] = state;
}

size_t Automaton::size_bytes() const {
  constexpr size_t kMapEntryBytes = 40;
  return pool_.size_bytes() + moves_.size() * sizeof(StateId) + states_.size() * kMapEntryBytes;
}

}  // namespace octavo::grammar
