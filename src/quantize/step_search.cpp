#include "quantize/step_search.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

// More tokens than these hardly change the result.
constexpr double kGramTokens = 16384;
constexpr double kExampleTokens = 4096;
// A layer's own loss is measured on the first held-out tokens.
constexpr size_t kProbeTokens = 128;

std::vector<Steps> candidates_for(const LayerScheme& scheme) {
  constexpr Steps kSmoothing = {.smoothing = true};
  constexpr Steps kFeedback = {.error_feedback = true};
  constexpr Steps kBoth = {.smoothing = true, .error_feedback = true};
  // Without smoothing, int8 loses in its inputs, where error feedback cannot help.
  if (scheme.dtype == DType::kInt8) return {Steps{}, kSmoothing, kBoth};
  // With dynamic scales, FP8 has no range to gain from smoothing.
  if (scheme.inputs.scale != InputScheme::Scale::kStatic) return {Steps{}, kFeedback};
  return {Steps{}, kFeedback, kBoth};
}

void move_files(const std::vector<fs::path>& files, const fs::path& folder) {
  for (const fs::path& file : files) {
    std::error_code error;
    fs::rename(file, folder / file.filename(), error);
    if (error) throw_input_error("{}: cannot be moved: {}.", file.string(), error.message());
  }
}

ObservedShares shares_for(const QuantizeJob& job) {
  const auto tokens = static_cast<double>(job.samples.calibration.tokens.size());
  const bool needs_examples = job.output.format.scheme.dtype == DType::kInt8;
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
  for (const Steps steps : candidates_for(job.output.format.scheme)) candidates_.push_back({steps});
  candidate_rows_.assign(candidates_.size(), exact_rows_);
}

void StepSearch::try_layer(int layer) {
  const Windows& held_out = job_.samples.held_out;
  LayerQuantizer quantizer(workers_, config_, job_.output, *job_.weights, layer);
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

  const Numerics stated = {
      .mode = Numerics::Mode::kCheckpoint,
      .kv_cache = job_.output.format.fp8_kv_cache ? DType::kFloat8 : DType::kFloat32};
  LayerPlan plan = quantizer.plain_plan(statistics);
  for (size_t i = 0; i < candidates_.size(); ++i) {
    Candidate& candidate = candidates_[i];
    // Those with smoothing come last, and share one plan.
    if (candidate.steps.smoothing && !candidates_[i - 1].steps.smoothing) {
      plan = quantizer.smoothed_plan(statistics);
    }
    TensorSet tensors =
        quantizer.quantize(plan, candidate.steps.error_feedback ? &statistics : nullptr);
    if (candidate.writer) tensors.write(*candidate.writer);
    candidate.plans.push_back(plan);

    Stage stage = runner_.load_layer(tensors, layer, stated);
    runner_.advance(stage, held_out, candidate_rows_[i]);
    Residuals probed = probe_rows;
    stage.run(probe, probed);
    candidate.losses.push_back(
        {layer_name(layer), relative_error(probed, exact_rows_, config_.hidden_size)});
  }
}

void StepSearch::start_writing(Candidate& candidate, const fs::path& folder) const {
  const fs::path own_folder = folder / std::to_string(&candidate - candidates_.data());
  // If this fails, writing the first file says why.
  std::error_code ignored;
  fs::create_directories(own_folder, ignored);
  candidate.writer = std::make_unique<CheckpointWriter>(own_folder, job_.output.format);
  TensorSet(config_, *job_.weights, {.embedding = true, .head = true}).write(*candidate.writer);
}

void StepSearch::write_from_plans(Candidate& candidate, const fs::path& folder) {
  for (Candidate& other : candidates_) other.writer.reset();
  std::error_code ignored;
  fs::remove_all(folder, ignored);
  start_writing(candidate, folder);
  for_each_layer("Writing", config_, [&](int layer) {
    runner_.check_stop();
    LayerQuantizer(workers_, config_, job_.output, *job_.weights, layer)
        .quantize(candidate.plans[layer], nullptr)
        .write(*candidate.writer);
  });
}

void StepSearch::run(const StagedFolder& folder, QuantizeReport& report) {
  for (Candidate& candidate : candidates_) {
    if (candidate.steps.error_feedback) start_writing(candidate, folder.scratch_path());
  }
  for_each_layer("Quantizing", config_, [&](int layer) { try_layer(layer); });
  calibration_rows_ = Residuals();

  const Scores scores = runner_.compare(*job_.weights, job_.samples.held_out, exact_rows_,
                                        candidate_rows_, kExactNumerics);
  const auto kl_of = [](const Score& score) { return score.divergence->kl; };
  const size_t best = std::ranges::min_element(scores.models, {}, kl_of) - scores.models.begin();
  Candidate& kept = candidates_[best];
  if (!kept.writer) write_from_plans(kept, folder.scratch_path());
  for (const auto& [name, tensor] : job_.output.copied) {
    runner_.check_stop();
    kept.writer->copy(name, tensor);
  }
  move_files(kept.writer->finish(), folder.path());

  report.held_out_tokens = scores.tokens;
  report.quantized_bytes = kept.writer->tensor_bytes();
  report.original = *scores.baseline;
  report.checkpoint_numerics = scores.models[best];
  for (size_t i = 0; i < candidates_.size(); ++i) {
    report.trials.push_back({candidates_[i].steps, kl_of(scores.models[i]), i == best});
  }
  report.layers = kept.losses;
  std::ranges::sort(report.layers, [](const LayerLoss& a, const LayerLoss& b) {
    const auto by_error = std::strong_order(a.relative_error, b.relative_error);
    return std::is_eq(by_error) ? a.name < b.name : std::is_gt(by_error);
  });
}

}  // namespace octavo
