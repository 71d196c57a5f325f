#include "profile/first_costs.h"

#include <algorithm>

#include "base/machine.h"
#include "profile/token_cost.h"

namespace octavo {
namespace {

void guess_rates(const ModelReport& report, int ranks, StepCosts& costs) {
  if (report.gpu) {
    costs.bytes_per_s = 400e9 * ranks;
    costs.ops_per_s = costs.attention_ops_per_s = 10e12 * ranks;
    return;
  }
  const int threads = report.threads * ranks;
  const bool wide = report.instruction_set == name_of(Isa::kAvx512) ||
                    report.instruction_set == name_of(Isa::kAmx);
  costs.bytes_per_s = std::min(20e9 * threads, 200e9);
  costs.ops_per_s = (wide ? 540e9 : 180e9) * threads;
  costs.attention_ops_per_s = costs.ops_per_s / 2;
}

}  // namespace

StepCosts first_step_costs(const ModelPlan& plan, int ranks) {
  constexpr double kInt8OpsPerFloatOp = 3;
  const auto ops_of = [](Arithmetic work) {
    return work.int8_ops + kInt8OpsPerFloatOp * work.float_ops;
  };
  const ModelReport& report = plan.report;
  const TokenCost token = count_token_cost(plan, ranks);
  StepCosts costs = {.weight_bytes = token.fixed_bytes,
                     .row_ops = ops_of(token.layers),
                     .head_ops = ops_of(token.head),
                     .position_bytes = token.kv_bytes_per_position,
                     .pair_ops = token.attention_ops_per_position,
                     .window = token.window,
                     .window_position_bytes = token.window_bytes_per_position,
                     .window_pair_ops = token.window_ops_per_position};
  const ExpertsLayout& experts = report.architecture.experts();
  if (experts.count > experts.chosen) {
    costs.chosen_share = static_cast<double>(experts.chosen) / experts.count;
    const auto unchosen =
        static_cast<double>(report.parameters - report.table_parameters - report.active_parameters);
    const double chosen = unchosen * costs.chosen_share / (1 - costs.chosen_share);
    // Experts that come from the disk take longer than all else.
    costs.expert_share =
        report.resident_experts ? 1 : chosen / static_cast<double>(report.active_parameters);
  }
  guess_rates(report, ranks, costs);
  return costs;
}

}  // namespace octavo
