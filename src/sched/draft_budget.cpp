#include "sched/draft_budget.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace octavo {
namespace {

// A new sequence counts as if it had had these drafts.
constexpr double kAssumedDrafts = 2;
constexpr double kAssumedRate = 0.6;
constexpr double kAssumedUncertainty = 0.5;

// That its first `depth` drafts are all right.
double chance_at(const DraftOffer& offer, int depth) {
  if (offer.chances.empty()) return std::pow(offer.rate, depth);
  return std::accumulate(offer.chances.begin(), offer.chances.begin() + depth, 1.0,
                         std::multiplies());
}

}  // namespace

double Acceptance::rate() const {
  return (right_ + kAssumedRate * kAssumedDrafts) / (checked_ + kAssumedDrafts);
}

double Acceptance::misses_per_uncertainty() const {
  return (1 - rate()) * (checked_ + kAssumedDrafts) /
         (uncertainty_ + kAssumedUncertainty * kAssumedDrafts);
}

void Acceptance::note(std::span<const float> uncertainties, int accepted) {
  const double kept = uncertainties.empty() ? 0.99 : 0.92;
  const auto checked = uncertainties.first(std::min<size_t>(uncertainties.size(), accepted + 1));
  right_ = right_ * kept + accepted;
  checked_ = checked_ * kept + static_cast<double>(checked.size());
  uncertainty_ = std::accumulate(checked.begin(), checked.end(), uncertainty_ * kept);
}

void choose_draft_counts(std::span<DraftOffer> offers, const DraftCosts& costs, int max_rows) {
  const auto next_row_seconds = [&](int drafts) {
    return costs.seconds_with(drafts + 1) - costs.seconds_with(drafts);
  };
  int drafts = 0;
  double tokens = costs.work.rows;
  double drafting_seconds = 0;
  for (int depth = 1;; ++depth) {
    const double speed = tokens / (costs.seconds_with(drafts) + drafting_seconds);
    const int earlier_drafts = drafts;
    int by_model = 0;
    for (DraftOffer& offer : offers) {
      if (offer.count != depth - 1 || offer.most < depth) continue;
      const double gain = chance_at(offer, depth);
      if (costs.work.rows + drafts == max_rows || gain <= speed * next_row_seconds(drafts))
        continue;
      ++offer.count;
      ++drafts;
      by_model += offer.chances.empty() ? 1 : 0;
      tokens += gain;
    }
    drafting_seconds += costs.round_seconds(by_model);
    if (drafts > earlier_drafts && tokens / (costs.seconds_with(drafts) + drafting_seconds) > speed)
      continue;
    // A further round may serve one sequence alone.
    const double price = speed * (next_row_seconds(earlier_drafts) + costs.round_seconds(1));
    for (DraftOffer& offer : offers) {
      offer.count = std::min(offer.count, depth - 1);
      if (offer.count == 0 || !offer.chances.empty()) continue;
      // Earlier rows are cheaper than the next, so drafts of the usual uncertainty must reach the
      // count.
      offer.least_chance = std::min(price / offer.rate, std::pow(offer.rate, offer.count - 0.5));
    }
    return;
  }
}

void leave_room_for_sure_drafts(std::span<DraftOffer> offers, int max_rows) {
  int spare_rows = max_rows;
  for (const DraftOffer& offer : offers) spare_rows -= 1 + offer.count;
  for (DraftOffer& offer : offers) {
    if (offer.count == 0 || !offer.chances.empty()) continue;
    const int more = std::min(offer.most - offer.count, spare_rows);
    offer.count += more;
    spare_rows -= more;
  }
}

}  // namespace octavo
