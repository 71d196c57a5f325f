#include "quantize/quantize_job.h"
#include "quantize/step_search.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

QuantizeReport start_report(const QuantizeJob& job) {
  const std::string& name = job.plan.source->name();
  std::error_code error;
  const bool from_hub = !fs::is_directory(name, error);
  const ModelReport& model = job.plan.report;
  const uint64_t stored_bytes = job.weights->stored_bytes();
  return {.model = from_hub ? name : fs::canonical(name, error).filename().string(),
          .from_hub = from_hub,
          .options = job.options,
          .original_bytes =
              stored_bytes > 0 ? stored_bytes : model.parameters * size_of(model.config.dtype)};
}

// It reads the files back, so that the figures are those of what was written.
Score score_as_served(const QuantizeJob& job, const StreamRunner& runner, const fs::path& folder,
                      const Residuals& exact_rows) {
  const BlockSize block = job.output.format.scheme.block.value_or(BlockSize{});
  const auto weights = open_weights(*open_model_source(folder, {}),
                                    {.block_rows = block.rows, .block_columns = block.columns});
  const Windows& held_out = job.samples.held_out;
  Residuals rows = runner.embed(*weights, held_out);
  for_each_layer("Checking", job.plan.report.config, [&](int layer) {
    Stage stage = runner.load_layer(*weights, layer, kServedNumerics);
    runner.advance(stage, held_out, rows);
  });
  return runner.compare(*weights, held_out, exact_rows, {&rows, 1}, kServedNumerics).models.front();
}

}  // namespace

QuantizeReport run_job(const QuantizeJob& job, const std::atomic<bool>& stop) {
  const ModelReport& model = job.plan.report;
  const StreamRunner runner(model.config, job.options.sample_tokens, job.plan.processor,
                            model.threads, stop);
  StagedFolder folder(job.options.output);
  copy_side_files(job.side_files, folder.path());

  QuantizeReport report = start_report(job);
  StepSearch search(job, runner);
  search.run(folder, report);
  report.octavo_numerics = score_as_served(job, runner, folder.path(), search.exact_rows());

  write_file(folder.path() / "README.md", model_card(report));
  // Last, so that nothing takes what a killed process leaves for a model.
  write_file(folder.path() / "config.json",
             quantized_config_text(model.config.path, job.output.format));
  runner.check_stop();
  folder.publish(job.options.force);
  return report;
}

}  // namespace octavo
