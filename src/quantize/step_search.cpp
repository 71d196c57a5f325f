#include "quantize/step_search.h"

#include "base/progress.h"

namespace octavo {
namespace {

// More tokens than these hardly change the result.
constexpr double kGramTokens = 32768;
constexpr double kExampleTokens = 4096;
// A layer's own loss is measured on the first held-out tokens.
constexpr size_t kProbeTokens = 128;

std::vector<Step> steps_for(const LayerScheme& scheme) {
  // FP8 with dynamic scales has no range to gain from smoothing.
  if (scheme.dtype == DType::kFloat8 && scheme.inputs.scale != InputScheme::Scale::kStatic) {
    return {Step::kPlain, Step::kErrorFeedback};
  }
  return {Step::kPlain, Step::kSmoothing, Step::kErrorFeedback};
}

ObservedShares shares_for(const QuantizeJob& job) {
  const auto tokens = static_cast<double>(job.samples.calibration.tokens.size());
  const bool needs_examples = job.format.scheme.dtype == DType::kInt8;
  return {.gram = kGramTokens / tokens, .examples = needs_examples ? kExampleTokens / tokens : 0};
}

double relative_error(const Residuals& found, const Residuals& exact, size_t width) {
  double sum = 0;
  for (size_t first = 0; first < found.size(); first += width) {
    double error = 0;
    double energy = 0;
    for (size_t i = first; i < first + width; ++i) {
      error += double{found[i] - exact[i]} * (found[i] - exact[i]);
      energy += double{exact[i]} * exact[i];
    }
    if (energy > 0) sum += error / energy;
  }
  return std::sqrt(sum * static_cast<double>(width) / static_cast<double>(found.size()));
}

}  // namespace

StepSearch::StepSearch(const QuantizeJob& job, const StreamRunner& runner)
    : job_(job),
      config_(job.plan.report.config),
      runner_(runner),
      workers_(job.plan.report.threads),
      calibration_rows_(runner.embed(*job.weights, job.samples.calibration)),
      exact_rows_(runner.embed(*job.weights, job.samples.held_out)) {
  for (const Step step : steps_for(job.format.scheme)) candidates_.push_back({step});
  candidate_rows_.assign(candidates_.size(), exact_rows_);
}

void StepSearch::try_layer(int layer, CheckpointWriter& writer) {
  const Windows& held_out = job_.samples.held_out;
  LayerQuantizer quantizer(workers_, config_, job_.format, *job_.weights, layer);
  const LayerStatistics statistics =
      runner_.advance_observed(quantizer.source(), layer, job_.samples.calibration,
                               calibration_rows_, workers_, shares_for(job_));

  const auto probe = held_out.at(0).first(std::min<size_t>(kProbeTokens, held_out.context));
  const Residuals probe_rows(exact_rows_.data(),
                             exact_rows_.data() + probe.size() * config_.hidden_size);
  {
    Stage exact = runner_.load_layer(quantizer.source(), layer, kExactNumerics);
    runner_.advance(exact, held_out, exact_rows_);
  }

  const Numerics stated = {.mode = Numerics::Mode::kCheckpoint,
                           .kv_cache = job_.format.fp8_kv_cache ? DType::kFloat8 : DType::kFloat32};
  LayerPlan plan = quantizer.plain_plan(statistics);
  for (size_t i = 0; i < candidates_.size(); ++i) {
    Candidate& candidate = candidates_[i];
    if (candidate.step == Step::kSmoothing) plan = quantizer.smoothed_plan(statistics);
    TensorSet tensors =
        quantizer.quantize(plan, candidate.step == Step::kErrorFeedback ? &statistics : nullptr);
    if (&candidate == &candidates_.back()) tensors.write(writer);
    candidate.plans.push_back(plan);

    Stage stage = runner_.load_layer(tensors, layer, stated);
    runner_.advance(stage, held_out, candidate_rows_[i]);
    Residuals probed = probe_rows;
    stage.run(probe, probed);
    candidate.losses.push_back(
        {layer_name(layer), relative_error(probed, exact_rows_, config_.hidden_size)});
  }
}

template <class Visit>
void StepSearch::write_model(const std::filesystem::path& folder, const char* label,
                             const Visit& visit_layer) {
  // The disk may have no room for two sets of weights.
  std::error_code ignored;
  for (const std::filesystem::path& file : written_files_) std::filesystem::remove(file, ignored);

  CheckpointWriter writer(folder, job_.format);
  TensorSet(config_, *job_.weights, {.embedding = true, .head = true}).write(writer);
  Progress progress(label, config_.num_hidden_layers, "layers");
  for (int layer = 0; layer < config_.num_hidden_layers; ++layer) {
    runner_.check_stop();
    visit_layer(layer, writer);
    progress.update(layer + 1);
  }
  written_files_ = writer.finish();
  written_bytes_ = writer.tensor_bytes();
}

void StepSearch::run(const std::filesystem::path& folder, QuantizeReport& report) {
  write_model(folder, "Quantizing",
              [&](int layer, CheckpointWriter& writer) { try_layer(layer, writer); });
  calibration_rows_ = Residuals();

  const Scores scores = runner_.compare(*job_.weights, job_.samples.held_out, exact_rows_,
                                        candidate_rows_, kExactNumerics);
  const auto kl_of = [](const Score& score) { return score.divergence->kl; };
  const size_t best = std::ranges::min_element(scores.models, {}, kl_of) - scores.models.begin();
  if (best + 1 < candidates_.size()) {
    write_model(folder, "Writing", [&](int layer, CheckpointWriter& writer) {
      LayerQuantizer(workers_, config_, job_.format, *job_.weights, layer)
          .quantize(candidates_[best].plans[layer], nullptr)
          .write(writer);
    });
  }

  report.held_out_tokens = scores.tokens;
  report.quantized_bytes = written_bytes_;
  report.original = *scores.baseline;
  report.checkpoint_numerics = scores.models[best];
  for (size_t i = 0; i < candidates_.size(); ++i) {
    report.steps.push_back({candidates_[i].step, scores.models[i], i <= best});
  }
  report.layers = candidates_[best].losses;
  std::ranges::stable_sort(report.layers, std::greater(), &LayerLoss::relative_error);
}

}  // namespace octavo
