#pragma once

#include <unordered_map>
#include <vector>

#include "text/grammar/rules.h"
#include "text/grammar/stacks.h"

namespace octavo::grammar {

using StateId = uint32_t;
inline constexpr StateId kDead = 0;

// The pushdown automaton of some rules, made deterministic as it is used. A state is the set of
// all stacks that the text so far can have left, and each of its moves is worked out once.
// Every state but kDead can be completed. After an InputError it is still fit for use.
class Automaton {
 public:
  // The rules must outlive it.
  Automaton(const Rules& rules, size_t horizon_bytes);

  StateId start(Budget& budget);
  StateId step(StateId state, uint8_t byte, Budget& budget) {
    const StateId next = moves_[size_t{state} * 256 + byte];
    return next != kUnknown ? next : find_move(state, byte, budget);
  }
  bool is_complete(StateId state) const;
  // A state that allows the same texts of up to `horizon_bytes`. States that differ only in counts
  // far from their bounds have the same one, and so share a mask.
  StateId typical_state(StateId state, Budget& budget);
  // The same place in the text as `state` of another automaton of these rules.
  StateId copy_from(const Automaton& other, StateId state, Budget& budget);

  size_t size_bytes() const;

 private:
  static constexpr StateId kUnknown = UINT32_MAX;

  StateId find_move(StateId state, uint8_t byte, Budget& budget);
  StateId state_of(StackSet stacks, Budget& budget);
  StackSet expand(StackSet stacks, Budget& budget);
  uint32_t typical_count(const Frame& frame) const;
  StackSet typical_stacks(StackSet stacks, Budget& budget);
  const ByteSet& bytes_of(const Frame& frame) const;

  const Rules* rules_;
  size_t horizon_bytes_;
  StackPool pool_;
  // A state's stacks each have a byte or the end of the text on top.
  std::vector<StackSet> stacks_;
  std::vector<StateId> moves_;
  std::unordered_map<StackSet, StateId> states_;
  std::unordered_map<StackSet, StackSet> expansions_;
  std::unordered_map<StackSet, StackSet> typical_;
};

}  // namespace octavo::grammar
