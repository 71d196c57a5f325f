#include "quantize/calibration/watched_experts.h"

#include <numeric>

#include "quantize/calibration/stage.h"

namespace octavo {
namespace {

// Every expert is shown the first tokens, so that one which is seldom or never chosen still has
// inputs to fit its scales to.
constexpr uint64_t kTokensForAll = 128;

LinearSpec with_norm(LinearSpec spec, const std::optional<RmsNorm>& norm) {
  spec.input_norm = norm;
  return spec;
}

// Beside the likeliest expert's.
float odds_of(std::span<const float> scores, int expert) {
  return std::exp(scores[expert] - std::ranges::max(scores));
}

}  // namespace

WatchedExperts::WatchedExperts(Backend& backend, Workers& workers, const ExpertsSpec& spec,
                               LayerStatistics& statistics, bool is_thorough)
    : backend_(backend),
      workers_(workers),
      routed_count_(spec.routed_count),
      chosen_(spec.chosen),
      inner_(backend.store_experts(spec)),
      input_(workers, with_norm(spec.routed.front().gate_up, spec.input_norm),
             statistics.inputs.emplace_back()),
      inputs_(backend.make_activations(kStageTokens, spec.routed.front().gate_up.inputs())),
      gathered_(backend.make_activations(kStageTokens, spec.routed.front().gate_up.inputs())),
      routed_activated_(backend.make_activations(kStageTokens, spec.routed.front().down.inputs())) {
  const auto add = [&](const ExpertSpec& expert, Activations& activated) {
    experts_.push_back({backend.store_linear(with_norm(expert.gate_up, spec.input_norm)),
                        InputRecorder(workers, expert.down, statistics.inputs.emplace_back()),
                        &activated});
  };
  for (const ExpertSpec& expert : spec.routed) add(expert, *routed_activated_);
  for (size_t i = 0; is_thorough && i < spec.routed.size(); ++i) {
    experts_[i].input.emplace(workers, with_norm(spec.routed[i].gate_up, spec.input_norm),
                              statistics.expert_inputs.emplace_back());
  }
  if (!spec.shared) return;
  shared_activated_ = backend.make_activations(kStageTokens, spec.shared->down.inputs());
  add(*spec.shared, *shared_activated_);
}

void WatchedExperts::run(const Activations& in, const Activations& scores, Activations& out,
                         Epilogue epilogue, const TokenChoice& tokens) const {
  std::vector<int32_t> all(host(in).rows());
  std::iota(all.begin(), all.end(), 0);
  input_.record(in, tokens.uses(workers_, nullptr));
  // `out` may be `in`.
  backend_.gather_rows(in, all, *inputs_);
  backend_.experts(in, scores, *inner_, out, epilogue);

  const std::vector<RowUse> uses = tokens.uses(workers_, &out);
  if (shared_activated_) record(experts_.back(), all, uses);
  const std::vector<std::vector<int32_t>> rows = rows_by_expert(scores, tokens);
  for (int expert = 0; expert < routed_count_; ++expert) {
    // An expert has few tokens, so all go into its Gram matrix.
    std::vector<RowUse> own_uses;
    for (const int32_t row : rows[expert]) {
      const float routing = tokens.shares.is_thorough
                                ? odds_of(host(scores).row(row).first(routed_count_), expert)
                                : 1;
      own_uses.push_back({.gram = true,
                          .example = uses[row].example || tokens.first + row < kTokensForAll,
                          .weight = routing * tokens.weight_of(workers_, &out, row)});
    }
    if (!own_uses.empty()) record(experts_[expert], rows[expert], own_uses);
  }
}

std::vector<std::vector<int32_t>> WatchedExperts::rows_by_expert(const Activations& scores,
                                                                 const TokenChoice& tokens) const {
  std::vector<std::vector<int32_t>> rows(routed_count_);
  std::vector<int> order(routed_count_);
  for (int row = 0; row < host(scores).rows(); ++row) {
    const std::span<const float> own = host(scores).row(row);
    const int count = tokens.first + row < kTokensForAll ? routed_count_ : chosen_;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::nth_element(order, order.begin() + count - 1, [&](int a, int b) {
      const auto by_score = std::strong_order(own[a], own[b]);
      return std::is_eq(by_score) ? a < b : std::is_gt(by_score);
    });
    for (const int expert : std::span(order).first(count)) rows[expert].push_back(row);
  }
  return rows;
}

void WatchedExperts::record(const Expert& expert, std::span<const int32_t> rows,
                            std::span<const RowUse> uses) const {
  backend_.gather_rows(*inputs_, rows, *gathered_);
  backend_.linear(*gathered_, *expert.gate_up, *expert.activated, Epilogue::kStore);
  if (expert.input) expert.input->record(*gathered_, uses);
  expert.down.record(*expert.activated, uses);
}

}  // namespace octavo
