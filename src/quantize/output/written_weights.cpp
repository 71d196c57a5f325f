#include "quantize/output/written_weights.h"

namespace octavo {

namespace fs = std::filesystem;

ObservedShares shares_for(const QuantizeJob& job) {
  // More tokens than these hardly change the result.
  constexpr double kGramTokens = 16384;
  constexpr double kExampleTokens = 4096;
  const auto tokens = static_cast<double>(job.samples.calibration.tokens.size());
  const bool needs_examples = job.output.format.scheme.dtype == DType::kInt8;
  return {.gram = kGramTokens / tokens,
          .examples = needs_examples ? kExampleTokens / tokens : 0,
          .is_thorough = job.options.has_budget()};
}

std::unique_ptr<CheckpointWriter> start_weights(const QuantizeJob& job, const fs::path& folder) {
  auto writer = std::make_unique<CheckpointWriter>(folder, job.output.format);
  TensorSet(job.plan.report.architecture, *job.weights, {.embedding = true, .head = true})
      .write(*writer);
  return writer;
}

void copy_other_tensors(const QuantizeJob& job, const StreamRunner& runner,
                        CheckpointWriter& writer) {
  for (const auto& [name, tensor] : job.output.copied) {
    runner.check_stop();
    writer.copy(name, tensor);
  }
}

std::unique_ptr<WeightReader> open_written_weights(const QuantizeJob& job, const fs::path& folder) {
  const LayerScheme& scheme = job.output.format.scheme;
  const BlockSize block = scheme.block.value_or(BlockSize{});
  std::vector<LayerScheme> schemes = {scheme};
  for (const MixGroup& group : job.choices.groups) {
    for (const std::optional<LayerScheme>& own : group.schemes) {
      if (own && std::ranges::count(schemes, *own) == 0) schemes.push_back(*own);
    }
  }
  return open_weights(*open_model_source(folder, {}), {.block_rows = block.rows,
                                                       .block_columns = block.columns,
                                                       .key_scales_cover_cache = true,
                                                       .schemes = schemes});
}

MixedLayer::MixedLayer(const QuantizeJob& job, WeightReader& written, int layer,
                       const LayerPlan& plan)
    : architecture_(job.plan.report.architecture),
      layer_(layer),
      written_(architecture_, written, {.first_layer = layer, .layers = 1}) {
  const LayerSites sites(architecture_.layers[layer]);
  if (plan.kv_scales) written_.cache_scales[sites.attention->module] = *plan.kv_scales;
  TensorSet source(architecture_, *job.weights, {.first_layer = layer, .layers = 1});
  folded_ = apply_folds(architecture_.dtype, sites, plan.folds, source);
}

std::vector<ModuleGroup> MixedLayer::groups() const {
  std::vector<ModuleGroup> groups;
  const LayerSites sites(architecture_.layers[layer_]);
  for (const std::vector<std::string>& modules : sites.groups) {
    uint64_t added_bytes = 0;
    for (const std::string& module : modules) {
      const QuantizedTensor& tensor = written_.matrices.at(module);
      added_bytes += (size_of(folded_.at(module).dtype()) - size_of(tensor.dtype)) * tensor.rows *
                     tensor.columns;
    }
    if (added_bytes > 0) groups.push_back({layer_, modules, added_bytes});
  }
  return groups;
}

TensorSet MixedLayer::with_16_bits(std::span<const ModuleGroup> groups) {
  TensorSet mixed = written_;
  for (const ModuleGroup& group : groups) {
    if (group.layer != layer_) continue;
    for (const std::string& module : group.modules) {
      if (!unrounded_.contains(module)) unrounded_[module] = folded_.at(module).stored();
      mixed.matrices[module] = unrounded_[module];
    }
  }
  return mixed;
}

void rewrite_weights(const QuantizeJob& job, const StreamRunner& runner,
                     const WrittenWeights& weights, std::span<const ModuleGroup> groups,
                     const fs::path& folder) {
  const auto written = open_written_weights(job, weights.folder);
  const auto writer = start_weights(job, folder);
  for_each_layer("Writing", job.plan.report.architecture, [&](int layer) {
    runner.check_stop();
    MixedLayer(job, *written, layer, weights.plans[layer]).with_16_bits(groups).write(*writer);
  });
  copy_other_tensors(job, runner, *writer);
  writer->finish();
}

}  // namespace octavo
