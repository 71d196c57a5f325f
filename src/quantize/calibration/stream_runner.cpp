#include "quantize/calibration/stream_runner.h"

#include <algorithm>
#include <optional>

#include "quantize/calibration/mirrored_backend.h"

namespace octavo {

class StreamRunner::StreamPredictor final : public Predictor {
 public:
  StreamPredictor(const StreamRunner& runner, Stage& head, const Residuals& rows)
      : runner_(runner), head_(head), later_windows_(rows) {}

  std::string name() const override { return runner_.architecture_.path.parent_path(); }
  int vocab_size() const override { return runner_.architecture_.vocab_size; }

  void start_window(std::span<const TokenId> tokens) override {
    window_ = later_windows_.first(tokens.size() * runner_.architecture_.passed_width());
    later_windows_ = later_windows_.subspan(window_.size());
  }

  void next_logits(std::span<float> logits) override {
    runner_.check_stop();
    const size_t values = logits.size() / vocab_size() * runner_.architecture_.passed_width();
    head_.compute_logits(window_.first(values), logits);
    window_ = window_.subspan(values);
  }

 private:
  const StreamRunner& runner_;
  Stage& head_;
  std::span<const float> later_windows_;
  std::span<const float> window_;
};

void StreamRunner::check_stop() const {
  if (stop_) throw_input_error("Interrupted.");
}

std::unique_ptr<Backend> StreamRunner::backend(const Numerics& numerics) const {
  check_stop();
  return processor_.make_backend(numerics, threads_);
}

Residuals StreamRunner::embed(WeightReader& weights, const Windows& windows) const {
  Residuals rows(windows.tokens.size() * architecture_.passed_width());
  Stage stage(architecture_, weights, {.embedding = true}, backend(kExactNumerics), context_);
  advance(stage, windows, rows);
  return rows;
}

Stage StreamRunner::load_layer(WeightReader& weights, int layer, const Numerics& numerics,
                               int max_texts) const {
  return {architecture_,     weights,  {.first_layer = layer, .layers = 1},
          backend(numerics), context_, max_texts};
}

void StreamRunner::advance(Stage& stage, const Windows& windows, Residuals& rows) const {
  const size_t values = static_cast<size_t>(windows.context) * architecture_.passed_width();
  for (int index = 0; index < windows.count(); ++index) {
    check_stop();
    stage.run(windows.at(index), std::span(rows).subspan(index * values, values));
  }
}

LayerStatistics StreamRunner::advance_observed(WeightReader& weights, int layer,
                                               const Windows& windows, Residuals& rows,
                                               Workers& workers, ObservedShares shares) const {
  constexpr Numerics kInt8 = {.mode = Numerics::Mode::kInt8Everywhere, .kv_cache = DType::kInt8};
  std::unique_ptr<Backend> watched = backend(kInt8);
  if (processor_.gpu() != nullptr) watched = make_mirrored_backend(std::move(watched));
  LayerStatistics statistics;
  Stage stage(architecture_, weights, {.first_layer = layer, .layers = 1},
              make_observer(std::move(watched), workers, shares, statistics), context_);
  advance(stage, windows, rows);
  return statistics;
}

Scores StreamRunner::compare(WeightReader& weights, const Windows& windows, const Residuals& exact,
                             std::span<const Residuals> others, const Numerics& numerics) const {
  Stage exact_head(architecture_, weights, {.head = true}, backend(kExactNumerics), context_);
  std::optional<Stage> own_head;
  if (numerics.mode == kServedNumerics.mode) {
    own_head.emplace(architecture_, weights, ModelPart{.head = true}, backend(numerics), context_);
  }
  // Each model that is scored holds megabytes of logits.
  constexpr size_t kMostAtOnce = 8;
  Scores all;
  for (size_t first = 0; first < others.size(); first += kMostAtOnce) {
    StreamPredictor baseline(*this, exact_head, exact);
    std::vector<StreamPredictor> predictors;
    std::vector<Predictor*> models;
    predictors.reserve(kMostAtOnce);
    for (size_t i = first; i < std::min(first + kMostAtOnce, others.size()); ++i) {
      models.push_back(
          &predictors.emplace_back(*this, own_head ? *own_head : exact_head, others[i]));
    }
    Scores some = score(windows, &baseline, models, threads_);
    some.models.insert(some.models.begin(), all.models.begin(), all.models.end());
    all = std::move(some);
  }
  return all;
}

std::vector<double> StreamRunner::divergences(WeightReader& weights, const Windows& windows,
                                              const Residuals& exact,
                                              std::span<const Residuals> others) const {
  const Scores scores = compare(weights, windows, exact, others, kExactNumerics);
  std::vector<double> kls(others.size());
  std::ranges::transform(scores.models, kls.begin(),
                         [](const Score& each) { return each.divergence->kl; });
  return kls;
}

}  // namespace octavo
