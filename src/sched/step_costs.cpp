#include "sched/step_costs.h"

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

// An operation's reading and arithmetic overlap, but not wholly. Cubes fit the times of 1 to 16
// rows with AVX2.
struct Overlap {
  double reading_s;
  double arithmetic_s;

  double seconds() const { return std::cbrt(std::pow(reading_s, 3) + std::pow(arithmetic_s, 3)); }
  // The two parts add up to `seconds`.
  double part_of(double own_s) const {
    return own_s > 0 ? own_s * std::pow(own_s / seconds(), 2) : 0;
  }
};

Overlap layers_of(const StepCosts& costs, const StepWork& work) {
  return {costs.reading_seconds(work.rows),
          (costs.row_ops * work.rows + costs.head_ops * work.logit_rows) / costs.ops_per_s};
}

Overlap attention_of(const StepCosts& costs, const StepWork& work) {
  const double in_windows = static_cast<double>(work.rows) * costs.window;
  const double bytes = costs.position_bytes * work.positions +
                       costs.window_position_bytes * std::min(work.positions, in_windows);
  const double ops =
      costs.pair_ops * work.pairs + costs.window_pair_ops * std::min(work.pairs, in_windows);
  return {bytes / costs.bytes_per_s, ops / costs.attention_ops_per_s};
}

}  // namespace

void StepWork::add(int first_position, int tokens, int logits) {
  rows += tokens;
  logit_rows += logits;
  positions += first_position + tokens;
  pairs += tokens * (first_position + (tokens + 1) / 2.0);
}

StepWork StepWork::with_drafts(int count) const {
  return {rows + count, logit_rows + count, positions, pairs + count * pairs / rows};
}

double StepCosts::reading_seconds(int rows) const {
  // Each further token chooses some experts that none before it has.
  const double experts = (1 - std::pow(1 - chosen_share, rows)) / chosen_share;
  return weight_bytes * (1 + expert_share * (experts - 1)) / bytes_per_s;
}

double StepCosts::seconds(const StepWork& work) const {
  return layers_of(*this, work).seconds() + attention_of(*this, work).seconds();
}

void StepCosts::learn(const StepWork& work, double took_seconds) {
  constexpr double kPace = 0.3;
  // A stall says little about the next step, whereas nothing makes one quick by accident.
  constexpr double kMostSlowing = 1.5;
  constexpr double kMostQuickening = 100;
  const Overlap layers = layers_of(*this, work);
  const Overlap attention = attention_of(*this, work);
  const double predicted = layers.seconds() + attention.seconds();
  const double ratio = std::clamp(took_seconds / predicted, 1 / kMostQuickening, kMostSlowing);
  const auto move = [&](double& rate, double part_s) {
    rate /= std::pow(ratio, kPace * part_s / predicted);
  };
  move(bytes_per_s, layers.part_of(layers.reading_s) + attention.part_of(attention.reading_s));
  move(ops_per_s, layers.part_of(layers.arithmetic_s));
  move(attention_ops_per_s, attention.part_of(attention.arithmetic_s));
}

}  // namespace octavo
