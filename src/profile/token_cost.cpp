#include "profile/token_cost.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "loader/dry_run.h"
#include "model/model.h"
#include "ops/int4_weights.h"

namespace octavo {
namespace {

class CostCounter final : public SizeCounter {
 public:
  CostCounter(const Numerics& numerics, int ranks) : SizeCounter(numerics), ranks_(ranks) {}

  const TokenCost& cost() const { return cost_; }

  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    add(spec);
    return nullptr;
  }

  // A multiply-add for the score, and another for the value.
  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) override {
    const bool windowed = spec.window > 0;
    cost_.window = std::max(cost_.window, spec.window);
    (windowed ? cost_.window_ops_per_position : cost_.attention_ops_per_position) +=
        4.0 * spec.heads * spec.head_dim;
    // A key and a value have a scale each, and every rank reads at least one head.
    const size_t head_bytes =
        sizeof(float) + size_of(numerics().kv_cache) * round_up(spec.head_dim, kHeadAlignment);
    (windowed ? cost_.window_bytes_per_position : cost_.kv_bytes_per_position) +=
        2.0 * std::max(spec.kv_heads, ranks_) * static_cast<double>(head_bytes);
    return nullptr;
  }

  // The state decays, and then takes a multiply-add each for the key, the update and the query.
  std::unique_ptr<DeltaNetWeights> store_delta_net(const DeltaNetSpec& spec) override {
    const DeltaNetShape& shape = spec.shape;
    const double values = static_cast<double>(shape.value_heads) * shape.key_dim * shape.value_dim;
    cost_.fixed_bytes += values * sizeof(float);
    cost_.layers.float_ops += 7 * values;
    return nullptr;
  }

  std::unique_ptr<ExpertsWeights> store_experts(const ExpertsSpec& spec) override {
    add(spec.routed.front().gate_up, spec.chosen);
    add(spec.routed.front().down, spec.chosen);
    if (spec.shared) {
      add(spec.shared->gate_up);
      add(spec.shared->down);
    }
    return nullptr;
  }

 private:
  void add(const LinearSpec& spec, double copies = 1) {
    const double weights = copies * spec.rows() * spec.inputs();
    const DType dtype = numerics().weight_dtype(spec);
    Arithmetic& work = spec.role == LinearSpec::Role::kHead ? cost_.head : cost_.layers;
    (is_integer(dtype) ? work.int8_ops : work.float_ops) += 2 * weights;
    const size_t row_bytes = dtype == DType::kInt4 ? Int4Format::of(spec.parts).row_bytes()
                                                   : bytes_of(dtype, spec.inputs());
    cost_.fixed_bytes += copies * spec.rows() * static_cast<double>(row_bytes);
  }

  int ranks_;
  TokenCost cost_;
};

}  // namespace

TokenCost count_token_cost(const ModelPlan& plan, int ranks) {
  ShapeReader shapes(plan.report.architecture, plan.report.quantization);
  CostCounter counter(plan.numerics, ranks);
  const Model model(plan.report.architecture, shapes, counter);
  return counter.cost();
}

}  // namespace octavo
