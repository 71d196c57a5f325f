#include "engine/loaded_model.h"

#include <utility>

#include "base/printable.h"
#include "engine/rank_backend.h"
#include "engine/rank_loading.h"
#include "engine/run_on_ranks.h"

namespace octavo {
namespace {

void check_fit(const EngineOptions& options, const ModelReport& report) {
  if (report.fits()) return;
  throw_input_error("{} needs {} of memory{}, {} of it for weights, but {} is {}. Try {}.",
                    report.config.path.string(), format_bytes(report.needed_bytes),
                    on_each_rank(options), format_bytes(report.weight_bytes),
                    format_bytes(report.available_bytes),
                    report.gpu ? "free on " + report.describe_processor() : "available",
                    report.advice_for_fitting(options));
}

}  // namespace

LoadedModel load_model(const EngineOptions& options, const ModelPlan& plan) {
  if (options.rank_group != nullptr) return lead_loading(options, plan);
  if (options.tensor_parallel_size > 1) {
    throw_input_error("This works on one rank only. Leave --tensor-parallel-size out.");
  }
  return load_shard(options, plan, *open_model_weights(options, plan));
}

std::unique_ptr<WeightReader> open_model_weights(const EngineOptions& options,
                                                 const ModelPlan& plan) {
  const ModelReport& report = plan.report;
  check_fit(options, report);
  return options.load_format == LoadFormat::kDummy
             ? make_dummy_weights(report.config, report.quantization)
             : open_checked_weights(plan);
}

LoadedModel load_shard(const EngineOptions& options, const ModelPlan& plan, WeightReader& weights) {
  const ModelConfig& config = plan.report.config;
  RankGroup* const group = options.rank_group;
  auto backend = plan.processor.make_backend(plan.numerics, plan.report.threads);
  if (group != nullptr) backend = make_rank_backend(std::move(backend), *group, plan);
  Model model(config, weights, *backend, group != nullptr ? group->shard() : Shard{},
              plan.speculation.uses_draft_head());
  backend->allocate_cache(model.kv_cache_shape(), plan.cache_pages);
  backend->allocate_state(plan.state_shape(model), plan.running_slots + plan.snapshot_slots);
  Scratch scratch = model.make_scratch(*backend, plan.max_step_tokens);
  if (group != nullptr) {
    scratch.logits = backend->make_activations(kMaxLogitRows, config.vocab_size);
  }
  return {.backend = std::move(backend),
          .model = std::move(model),
          .scratch = std::move(scratch),
          .max_step_tokens = plan.max_step_tokens,
          .cache_pages = plan.cache_pages};
}

}  // namespace octavo
