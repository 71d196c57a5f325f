#include "text/grammar/machine.h"

#include <algorithm>
#include <unordered_map>

namespace octavo::grammar {

Machine::Machine(std::vector<State> states, Count length, Budget& budget)
    : states_(std::move(states)), length_(length) {
  find_distances();
  if (distances_[0] < length_.min) tabulate_lengths(budget);
}

void Machine::find_distances() {
  std::vector<std::vector<uint32_t>> sources(states_.size());
  std::vector<uint32_t> queue;
  distances_.assign(states_.size(), kUnbounded);
  for (uint32_t index = 0; index < states_.size(); ++index) {
    for (const Edge edge : states_[index].edges) sources[edge.target].push_back(index);
    if (!states_[index].accepts) continue;
    distances_[index] = 0;
    queue.push_back(index);
  }
  for (size_t at = 0; at < queue.size(); ++at) {
    for (const uint32_t source : sources[queue[at]]) {
      if (distances_[source] != kUnbounded) continue;
      distances_[source] = distances_[queue[at]] + 1;
      queue.push_back(source);
    }
  }
  if (!queue.empty()) greatest_distance_ = distances_[queue.back()];
}

void Machine::tabulate_lengths(Budget& budget) {
  std::unordered_map<std::vector<bool>, size_t> seen;
  std::vector<bool> row(states_.size());
  for (size_t index = 0; index < row.size(); ++index) row[index] = states_[index].accepts;
  while (ends_in_.size() <= length_.max) {
    const auto [entry, is_new] = seen.try_emplace(row, ends_in_.size());
    if (!is_new) {
      cycle_start_ = entry->second;
      return;
    }
    const std::vector<bool>& before = ends_in_.emplace_back(row);
    for (size_t index = 0; index < row.size(); ++index) {
      const std::vector<Edge>& edges = states_[index].edges;
      budget.spend(1 + edges.size() / 4);
      row[index] =
          std::any_of(edges.begin(), edges.end(), [&](Edge edge) { return before[edge.target]; });
    }
  }
}

bool Machine::can_finish(uint32_t state, uint32_t count, Budget& budget) const {
  const uint64_t shortest = uint64_t{count} + distances_[state];
  if (distances_[state] == kUnbounded || shortest > length_.max) return false;
  if (shortest >= length_.min) return true;
  const Count left = length_.less(count);
  const size_t rows = ends_in_.size();
  const uint64_t last = std::min<uint64_t>(left.max, uint64_t{left.min} + rows);
  for (uint64_t k = left.min; k <= last; ++k) {
    budget.spend(1);
    const size_t row = k < rows ? k : cycle_start_ + (k - cycle_start_) % (rows - cycle_start_);
    if (ends_in_[row][state]) return true;
  }
  return false;
}

}  // namespace octavo::grammar
