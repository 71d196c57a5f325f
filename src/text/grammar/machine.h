#pragma once

#include <cstdint>
#include <vector>

#include "text/grammar/limits.h"

namespace octavo::grammar {

using NodeId = uint32_t;

// A finite automaton with a counter. Each edge reads one character, and the number of characters
// is bounded, so that `pattern` with `maxLength` needs no state for each length.
class Machine {
 public:
  struct Edge {
    // The character's spellings.
    NodeId node = 0;
    uint32_t target = 0;
  };
  struct State {
    std::vector<Edge> edges;
    bool accepts = false;
  };

  // The first state is the start.
  Machine(std::vector<State> states, Count length, Budget& budget);

  const State& state(uint32_t index) const { return states_[index]; }
  Count length() const { return length_; }
  // From any state that can reach an end, this many characters are enough to.
  uint32_t greatest_distance() const { return greatest_distance_; }
  // Whether a text that reached this state in `count` characters can end at an allowed length.
  bool can_finish(uint32_t state, uint32_t count, Budget& budget) const;

 private:
  void find_distances();
  void tabulate_lengths(Budget& budget);

  std::vector<State> states_;
  Count length_;
  // The fewest characters from each state to an end.
  std::vector<uint32_t> distances_;
  uint32_t greatest_distance_ = 0;
  // Row k marks the states that can end in exactly k characters. After the last row they repeat
  // from `cycle_start_`.
  std::vector<std::vector<bool>> ends_in_;
  size_t cycle_start_ = 0;
};

}  // namespace octavo::grammar
