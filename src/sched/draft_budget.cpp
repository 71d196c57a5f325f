#include "sched/draft_budget.h"

#include <algorithm>
#include <cmath>

namespace octavo {

double StepCosts::step_time(int rows) const {
  // Each further token chooses some experts that none before it has.
  const double experts = (1 - std::pow(1 - chosen_share, rows)) / chosen_share;
  // Reading and arithmetic overlap, but not wholly.
  return std::hypot(1 + expert_share * (experts - 1), rows / balanced_rows);
}

double Acceptance::rate() const {
  constexpr double kAssumedRate = 0.6;
  constexpr double kAssumedDrafts = 2;
  return (right_ + kAssumedRate * kAssumedDrafts) / (checked_ + kAssumedDrafts);
}

void Acceptance::note(int drafted, int accepted) {
  const double kept = drafted > 0 ? 0.92 : 0.99;
  right_ = right_ * kept + accepted;
  checked_ = checked_ * kept + std::min(drafted, accepted + 1);
}

void choose_draft_counts(std::span<DraftOffer> offers, const StepCosts& costs, int max_rows) {
  auto rows = static_cast<int>(offers.size());
  double tokens = rows;
  double drafting_time = 0;
  for (int depth = 1;; ++depth) {
    const double speed = tokens / (costs.step_time(rows) + drafting_time);
    int added = 0;
    for (DraftOffer& offer : offers) {
      if (offer.count != depth - 1 || offer.most < depth || rows == max_rows) continue;
      const double gain = std::pow(offer.rate, depth);
      if (gain <= speed * (costs.step_time(rows + 1) - costs.step_time(rows))) continue;
      ++offer.count;
      ++rows;
      ++added;
      tokens += gain;
    }
    drafting_time += costs.draft_round * std::hypot(1, added / costs.balanced_rows);
    if (added > 0 && tokens / (costs.step_time(rows) + drafting_time) > speed) continue;
    for (DraftOffer& offer : offers) offer.count = std::min(offer.count, depth - 1);
    return;
  }
}

}  // namespace octavo
