#include "loader/adapters.h"

#include <set>

#include "base/excerpt.h"
#include "base/log.h"
#include "checkpoint/output_file.h"
#include "loader/dry_run.h"
#include "model/model.h"

namespace octavo {
namespace {

// Notes which of an adapter's tensors reach a layer that can apply them.
class AppliedTerms final : public SizeCounter {
 public:
  using SizeCounter::SizeCounter;

  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    for (const AdapterTerm& term : spec.adapters) origins.insert(term.down.origin);
    return nullptr;
  }

  std::set<std::string> origins;
};

void check_layers(const Adapter& adapter, const ModelPlan& plan) {
  const ModelReport& report = plan.report;
  ShapeReader shapes(report.architecture, report.quantization);
  AppliedTerms applied(plan.numerics);
  const Model model(report.architecture, shapes, applied, Shard{}, false, {&adapter, 1});
  for (const auto& [module, term] : adapter.terms) {
    if (applied.origins.contains(term.down.origin)) continue;
    throw_input_error(
        "{} is for a layer that {} lacks, or for its head, its experts or its vision tower, which "
        "take no adapter. The adapter gives its model as {}.",
        term.down.origin, plan.source->name(), quoted_excerpt(adapter.base_model));
  }
}

std::string last_part_of(const std::string& name) {
  return (std::filesystem::path(name) / "").parent_path().filename();
}

// Smoothing moves factors from one layer to the next. The model computes the same, but an adapter
// from before would meet other inputs.
void check_smoothing(const Adapter& adapter, const ModelPlan& plan) {
  const Dialect dialect = plan.report.quantization.dialect;
  const std::string& name = plan.source->name();
  if (dialect == Dialect::kNone || last_part_of(adapter.base_model) == last_part_of(name)) return;
  if (dialect == Dialect::kAwq || plan.source->find_if_known(kWrittenFilesRecord)) {
    throw_input_error(
        "It was trained on {}, and quantizing has rescaled the inputs of {}'s layers. Serve the "
        "original with -q int8, or merge the adapter before quantizing.",
        quoted_excerpt(adapter.base_model), name);
  }
  log_warning("An adapter of {} fits {} only if that was quantized without smoothing.",
              quoted_excerpt(adapter.base_model), name);
}

}  // namespace

std::vector<Adapter> read_adapters(const EngineOptions& options, const ModelPlan& plan) {
  HubOptions hub = options.hub;
  hub.revision.clear();
  hub.main_file = Adapter::kConfigFile;
  std::vector<Adapter> adapters;
  for (const auto& [name, path] : options.adapters) {
    try {
      const Adapter& adapter = adapters.emplace_back(*open_model_source(path, hub));
      check_layers(adapter, plan);
      check_smoothing(adapter, plan);
    } catch (const InputError& error) {
      throw_input_error("The adapter {}: {}", quoted_excerpt(name), error.what());
    }
  }
  return adapters;
}

}  // namespace octavo
