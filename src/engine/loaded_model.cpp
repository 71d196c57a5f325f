#include "engine/loaded_model.h"

#include <utility>

#include "base/printable.h"

namespace octavo {
namespace {

void check_fit(const EngineOptions& options, const ModelReport& report) {
  if (report.fits()) return;
  throw_input_error(
      "{} needs {} of memory, {} of it for weights, but {} is available. {}",
      report.config.path.string(), format_bytes(report.needed_bytes),
      format_bytes(report.weight_bytes), format_bytes(report.available_bytes),
      report.weight_dtype != DType::kInt8 && options.dtype != DType::kFloat32
          ? "Try --quantization int8, or a lower --max-model-len."
          : "Try a lower --max-model-len or --max-num-batched-tokens, or a smaller model.");
}

}  // namespace

LoadedModel load_model(const EngineOptions& options, const ModelPlan& plan) {
  const ModelReport& report = plan.report;
  check_fit(options, report);
  const auto weights = options.load_format == LoadFormat::kDummy
                           ? make_dummy_weights(report.config, report.quantization)
                           : open_checked_weights(plan);

  auto backend = make_backend(options.device, plan.numerics, report.threads);
  Model model(report.config, *weights, *backend);
  backend->allocate_cache(model.kv_cache_shape(), plan.cache_pages);
  backend->allocate_state(model.state_shape(), plan.running_slots + plan.snapshot_slots);
  Scratch scratch = model.make_scratch(*backend, plan.max_step_tokens);
  return {.backend = std::move(backend),
          .model = std::move(model),
          .scratch = std::move(scratch),
          .max_step_tokens = plan.max_step_tokens,
          .cache_pages = plan.cache_pages};
}

}  // namespace octavo
