#include "quantize/search/step_search.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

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

double relative_error(const Residuals& found, const Residuals& exact, size_t width) {
  double sum = 0;
  for (size_t first = 0; first < found.size(); first += width) {
    const auto [error, energy] =
        squared_error(std::span(found).subspan(first, width), &exact[first]);
    if (energy > 0) sum += error / energy;
  }
  return std::sqrt(sum * static_cast<double>(width) / static_cast<double>(found.size()));
}

}  // namespace

StepSearch::StepSearch(const QuantizeJob& job, const StreamRunner& runner, const SavedWork& saved)
    : job_(job),
      architecture_(job.plan.report.architecture),
      runner_(runner),
      saved_(saved),
      workers_(job.plan.report.threads),
      calibration_rows_(runner.embed(*job.weights, job.samples.calibration)),
      exact_rows_(runner.embed(*job.weights, job.samples.held_out)) {
  for (const Steps steps : candidates_for(job.output.format.scheme)) {
    candidates_.push_back(
        {.steps = steps, .folder = saved.folder() / std::to_string(candidates_.size())});
  }
  candidate_rows_.assign(candidates_.size(), exact_rows_);
}

void StepSearch::pass(Archive& archive) {
  archive(done_layers_, is_written_, calibration_rows_, exact_rows_, candidate_rows_);
  for (Candidate& candidate : candidates_) {
    archive(candidate.plans, candidate.losses);
    if (is_written_ || !candidate.steps.error_feedback) continue;
    if (archive.restores())
      candidate.writer = std::make_unique<CheckpointWriter>(candidate.folder, job_.output.format);
    archive(*candidate.writer);
  }
}

void StepSearch::try_layer(int layer) {
  const Windows& held_out = job_.samples.held_out;
  LayerQuantizer quantizer(workers_, architecture_, job_.output, *job_.weights, layer);
  const LayerStatistics statistics =
      runner_.advance_observed(quantizer.source(), layer, job_.samples.calibration,
                               calibration_rows_, workers_, shares_for(job_));

  const auto probe = held_out.at(0).first(std::min<size_t>(kProbeTokens, held_out.context));
  const Residuals probe_rows(exact_rows_.data(),
                             exact_rows_.data() + probe.size() * architecture_.passed_width());
  {
    Stage exact = runner_.load_layer(quantizer.source(), layer, kExactNumerics);
    runner_.advance(exact, held_out, exact_rows_);
  }

  const Numerics stated = stated_numerics(job_.output.format);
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
    candidate.losses.push_back({architecture_.layers[layer].name,
                                relative_error(probed, exact_rows_, architecture_.passed_width())});
  }
}

void StepSearch::write_from_plans(Candidate& candidate) {
  candidate.writer = start_weights(job_, candidate.folder);
  for_each_layer("Writing", architecture_, [&](int layer) {
    runner_.check_stop();
    LayerQuantizer(workers_, architecture_, job_.output, *job_.weights, layer)
        .quantize(candidate.plans[layer], nullptr)
        .write(*candidate.writer);
  });
}

// A first token's error can outweigh all others by chance, and is dealt with afterwards. So each
// candidate is judged with the original's first rows.
std::vector<double> StepSearch::later_token_kls() const {
  const Windows& held_out = job_.samples.held_out;
  const auto width = static_cast<size_t>(architecture_.passed_width());
  std::vector<Residuals> streams = candidate_rows_;
  for (Residuals& rows : streams) {
    for (size_t first = 0; first < rows.size(); first += width * held_out.context) {
      std::copy_n(&exact_rows_[first], width, &rows[first]);
    }
  }
  return runner_.divergences(*job_.weights, held_out, exact_rows_, streams);
}

WrittenWeights StepSearch::run(QuantizeReport& report) {
  const SavedWork::State state = [&](Archive& archive) { pass(archive); };
  if (!saved_.restore(kSavedLayers, state)) {
    for (Candidate& candidate : candidates_) {
      std::error_code ignored;
      fs::remove_all(candidate.folder, ignored);
      if (candidate.steps.error_feedback) candidate.writer = start_weights(job_, candidate.folder);
    }
  }
  saved_.for_each_layer("Quantizing", architecture_.layer_count(), done_layers_, state,
                        [&](int layer) { try_layer(layer); });
  calibration_rows_ = Residuals();

  const std::vector<double> kls = later_token_kls();
  const size_t best = std::ranges::min_element(kls) - kls.begin();
  Candidate& kept = candidates_[best];
  if (!is_written_) {
    if (!kept.writer) write_from_plans(kept);
    copy_other_tensors(job_, runner_, *kept.writer);
    saved_.drop(kSavedLayers);
    kept.writer->finish();
    is_written_ = true;
    saved_.save(kSavedLayers, state);
  }
  for (size_t i = 0; i < candidates_.size(); ++i) {
    report.trials.push_back({candidates_[i].steps, kls[i], i == best});
    if (i == best) continue;
    candidates_[i].writer.reset();
    std::error_code ignored;
    fs::remove_all(candidates_[i].folder, ignored);
  }

  const Scores scores = runner_.compare(*job_.weights, job_.samples.held_out, exact_rows_,
                                        {&candidate_rows_[best], 1}, kExactNumerics);
  report.original = *scores.baseline;
  report.checkpoint_numerics = scores.models.front();
  report.layers = kept.losses;
  return {kept.folder, std::move(kept.plans)};
}

}  // namespace octavo
