#include "quantize/output/model_card.h"
#include "quantize/output/passages.h"
#include "quantize/quantize_job.h"
#include "quantize/search/first_token.h"
#include "quantize/search/mix_search.h"
#include "quantize/search/step_search.h"

namespace octavo {
namespace {

QuantizeReport start_report(const QuantizeJob& job) {
  const ModelReport& model = job.plan.report;
  const uint64_t stored_bytes = job.weights->stored_bytes();
  const Windows& held_out = job.samples.held_out;
  return {.provenance = job.provenance,
          .options = job.options,
          .format = job.output.format.dialect,
          .loads_in = describe_loaders(job.output),
          .auto_class = loads_in_transformers(job.output) ? model.architecture.auto_class : "",
          .left_out = job.side_files.left_out,
          .held_out_tokens = std::ssize(held_out.tokens) - held_out.count(),
          .original_bytes = stored_bytes > 0
                                ? stored_bytes
                                : model.parameters * size_of(model.architecture.dtype)};
}

// It reads the files back, so that the figures are those of what was written.
Score score_written(const QuantizeJob& job, const StreamRunner& runner, WeightReader& weights,
                    const Residuals& exact_rows, const Numerics& numerics) {
  const Windows& held_out = job.samples.held_out;
  Residuals rows = runner.embed(weights, held_out);
  for_each_layer("Checking", job.plan.report.architecture, [&](int layer) {
    Stage stage = runner.load_layer(weights, layer, numerics);
    runner.advance(stage, held_out, rows);
  });
  return runner.compare(weights, held_out, exact_rows, {&rows, 1}, numerics).models.front();
}

// Returns the format, which lists what has gone back to 16 bits.
CheckpointFormat write_weights(const QuantizeJob& job, const StreamRunner& runner,
                               const SavedWork& saved, const StagedFolder& folder,
                               QuantizeReport& report) {
  StepSearch search(job, runner, saved);
  const WrittenWeights written = search.run(report);
  const double usual_kl = std::ranges::find(report.trials, true, &Trial::kept)->kl;
  const FirstTokenChoice choice = choose_for_first_token(job, runner, written, usual_kl);
  report.first_token = choice.loss;

  CheckpointFormat format = job.output.format;
  for (const ModuleGroup& group : choice.groups) {
    for (const std::string& module : group.modules) {
      list_unquantized(module, format);
      report.first_token.in_16_bits.push_back(format.names.stored(module));
    }
  }
  if (!choice.groups.empty()) rewrite_weights(job, runner, written, choice.groups, folder.path());

  const auto weights =
      open_written_weights(job, choice.groups.empty() ? written.folder : folder.path());
  const auto score_in = [&](const Numerics& numerics) {
    return score_written(job, runner, *weights, search.exact_rows(), numerics);
  };
  report.quantized_bytes = weights->stored_bytes();
  report.octavo_numerics = score_in(kServedNumerics);
  if (!choice.groups.empty()) report.checkpoint_numerics = score_in(stated_numerics(format));
  saved.drop(kSavedLayers);
  if (choice.groups.empty()) folder.take_files(written.folder);
  return format;
}

QuantizeReport fill_folder(const QuantizeJob& job, const StreamRunner& runner,
                           const StagedFolder& folder) {
  const SavedWork saved(folder.scratch_path(), job.key);
  if (job.options.calibration.empty()) {
    saved.save(kSavedSamples,
               [samples = job.samples](Archive& archive) mutable { archive(samples); });
  }
  copy_side_files(job.side_files.copied, folder.path());
  QuantizeReport report = start_report(job);
  const CheckpointFormat format = job.options.has_budget()
                                      ? MixSearch(job, runner, saved).run(folder.path(), report)
                                      : write_weights(job, runner, saved, folder, report);
  std::ranges::sort(report.layers, [](const LayerLoss& a, const LayerLoss& b) {
    const auto by_error = std::strong_order(a.relative_error, b.relative_error);
    return std::is_eq(by_error) ? a.name < b.name : std::is_gt(by_error);
  });
  report.passages = find_passages(job.text->tokenizer(), job.samples.held_out, report.original,
                                  report.octavo_numerics);
  write_file(folder.path() / "README.md", model_card(report, job.card));
  // Last, so that nothing takes what a killed process leaves for a model.
  write_file(folder.path() / "config.json",
             quantized_config_text(job.plan.report.architecture.path, format));
  return report;
}

}  // namespace

QuantizeReport run_job(const QuantizeJob& job, const std::atomic<bool>& stop) {
  const ModelReport& model = job.plan.report;
  const StreamRunner runner(model.architecture, job.options.sample_tokens, job.plan.processor,
                            model.threads, stop);
  StagedFolder folder(job.options.output);
  try {
    QuantizeReport report = fill_folder(job, runner, folder);
    folder.publish(job.options.force);
    return report;
  } catch (const InputError& error) {
    if (!stop && dynamic_cast<const UnmetTarget*>(&error) == nullptr) throw;
    throw_input_error("{} The next run goes on from {}; delete that to give up.", error.what(),
                      folder.keep().string());
  }
}

}  // namespace octavo
