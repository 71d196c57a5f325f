#include "engine/token_cost.h"

#include "engine/dry_run.h"
#include "model/model.h"

namespace octavo {
namespace {

class CostCounter final : public SizeCounter {
 public:
  explicit CostCounter(const ModelPlan& plan)
      : SizeCounter(plan.numerics),
        plan_(plan),
        cost_{.active_parameters = plan.report.parameters,
              .kv_bytes_per_position = static_cast<double>(plan.report.kv_bytes_per_token)} {}

  const TokenCost& cost() const { return cost_; }

  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    add(spec);
    return nullptr;
  }

  // A multiply-add for the score, and another for the value.
  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) override {
    cost_.attention_ops_per_position += 4.0 * spec.heads * spec.head_dim;
    return nullptr;
  }

 private:
  void add(const LinearSpec& spec) {
    const double weights = static_cast<double>(spec.rows()) * spec.inputs();
    const DType dtype = plan_.numerics.weight_dtype(spec);
    Arithmetic& work = spec.role == LinearSpec::Role::kHead ? cost_.head : cost_.layers;
    (dtype == DType::kInt8 ? work.int8_ops : work.float_ops) += 2 * weights;
    cost_.weight_bytes += weights * static_cast<double>(size_of(dtype));
  }

  const ModelPlan& plan_;
  TokenCost cost_;
};

}  // namespace

TokenCost count_token_cost(const ModelPlan& plan) {
  ShapeReader shapes(plan.report.config, plan.report.quantization);
  CostCounter counter(plan);
  const Model model(plan.report.config, shapes, counter);
  return counter.cost();
}

}  // namespace octavo
