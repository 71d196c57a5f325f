#include "loader/loaded_model.h"

#include <utility>

#include "base/arithmetic.h"
#include "base/printable.h"
#include "device/split_backend.h"
#include "loader/rank_loading.h"
#include "loader/run_on_ranks.h"
#include "ranks/rank_backend.h"

namespace octavo {
namespace {

void check_fit(const EngineOptions& options, const ModelReport& report) {
  if (report.fits()) return;
  throw_input_error("{} needs {} of memory{}, {} of it for weights, but {} is {}. Try {}.",
                    report.architecture.path.string(), format_bytes(report.needed_bytes),
                    on_each_rank(options), format_bytes(report.weight_bytes),
                    format_bytes(report.available_bytes),
                    report.gpu ? "free on " + report.describe_processor() : "available",
                    report.advice_for_fitting(options));
}

}  // namespace

void LoadedModel::forward_alone(std::span<const TokenId> sequence, IndexRange next, Batch& batch) {
  std::vector<PageId> pages(divide_up(next.first + next.count, kPageTokens));
  const auto number_in_turn = [&](int count) {
    for (size_t index = 0; index < pages.size(); ++index)
      pages[index] = static_cast<PageId>(index % count);
  };
  batch.clear();
  number_in_turn(cache_pages);
  batch.add_part(sequence, next.first, next.count, pages, SlotId{});
  if (window_pages > 0) {
    number_in_turn(window_pages);
    batch.set_window_pages(pages);
  }
  model.forward(*backend, batch, scratch);
}

LoadedModel load_model(const EngineOptions& options, const ModelPlan& plan) {
  if (options.rank_group != nullptr) return lead_loading(options, plan);
  if (options.tensor_parallel_size > 1) {
    throw_input_error("This works on one rank only. Leave --tensor-parallel-size out.");
  }
  return load_shard(options, plan, *open_model_weights(options, plan));
}

std::unique_ptr<WeightReader> open_model_weights(const EngineOptions& options,
                                                 const ModelPlan& plan) {
  check_fit(options, plan.report);
  return open_planned_weights(plan, options.load_format);
}

LoadedModel load_shard(const EngineOptions& options, const ModelPlan& plan, WeightReader& weights) {
  const Architecture& architecture = plan.report.architecture;
  RankGroup* const group = options.rank_group;
  auto backend = plan.processor.make_backend(plan.numerics, plan.report.threads);
  if (const CpuShare share = plan.report.cpu_share; !share.empty()) {
    backend = make_split_backend(
        std::move(backend), Processor().make_backend(plan.numerics, plan.report.threads), share);
  }
  if (group != nullptr)
    backend = make_rank_backend(std::move(backend), *group, architecture, plan.max_step_tokens);
  Model model(architecture, weights, *backend, group != nullptr ? group->shard() : Shard{},
              loads_draft_head(plan, weights), plan.adapters);
  model.allocate_caches(*backend, plan.cache_pages, plan.window_pages);
  backend->allocate_state(plan.state_shape(model), plan.running_slots + plan.snapshot_slots);
  Scratch scratch = model.make_scratch(*backend, plan.max_step_tokens);
  if (group != nullptr) {
    scratch.logits = backend->make_activations(kMaxLogitRows, architecture.vocab_size);
  }
  return {.backend = std::move(backend),
          .model = std::move(model),
          .scratch = std::move(scratch),
          .max_step_tokens = plan.max_step_tokens,
          .cache_pages = plan.cache_pages,
          .window_pages = plan.window_pages};
}

}  // namespace octavo
