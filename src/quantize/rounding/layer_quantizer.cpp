#include "quantize/rounding/layer_quantizer.h"

#include <utility>

#include "quantize/rounding/codes.h"
#include "quantize/rounding/rounding.h"
#include "quantize/rounding/smoothing.h"

namespace octavo {
namespace {

// Other text has larger values than calibration saw. Once outliers are smoothed, FP8 has the
// range to spare.
constexpr float kStaticHeadroom = 2;
// An expert has few tokens of its own, so its statistics lean on so many of all.
constexpr int kTokensOfAll = 512;

// Channel i is tied to channel i % period.
std::vector<int> repeating_ties(size_t channels, size_t period) {
  std::vector<int> ties(channels);
  for (size_t i = 0; i < channels; ++i) ties[i] = static_cast<int>(i % period);
  return ties;
}

float largest_after(const std::vector<float>& maxima, const std::vector<float>& divisors) {
  float largest = 0;
  for (size_t i = 0; i < maxima.size(); ++i) {
    largest = std::max(largest, maxima[i] / (divisors.empty() ? 1 : divisors[i]));
  }
  return largest;
}

}  // namespace

LayerQuantizer::LayerQuantizer(Workers& workers, const Architecture& architecture,
                               const OutputPlan& output, WeightReader& weights, int layer)
    : workers_(workers),
      architecture_(architecture),
      output_(output),
      format_(output.format),
      layer_(architecture.layers.at(layer)),
      source_(architecture, weights, {.first_layer = layer, .layers = 1}) {}

// An excluded layer keeps its bytes, so nothing can be folded into it.
bool LayerQuantizer::can_fold(const Site& site) const {
  const auto excluded = [&](const std::string& module) { return is_excluded(module); };
  return site.maker != Site::Maker::kNone && !excluded(site.maker_name) &&
         std::ranges::none_of(site.modules, excluded) && std::ranges::none_of(site.gates, excluded);
}

LayerPlan LayerQuantizer::plain_plan(const LayerStatistics& statistics) const {
  Folds none;
  none.input_divisors.resize(layer_.sites.size());
  return with_scales(std::move(none), statistics, 1);
}

std::vector<float> LayerQuantizer::choose_divisors(const Site& site,
                                                   const InputStatistics& inputs) const {
  const size_t channels = inputs.maxima.size();
  const size_t period =
      site.maker == Site::Maker::kNorm ? source_.vectors.at(site.maker_name).size() : channels;
  const std::vector<int> ties = site.maker == Site::Maker::kValues
                                    ? kv_channels(*layer_.attention)
                                    : repeating_ties(channels, period);
  if (format_.scheme.dtype == DType::kFloat8) return smooth_for_range(inputs, ties);
  std::vector<QuantizedTensor> parts;
  parts.reserve(site.modules.size());
  for (const std::string& module : site.modules) parts.push_back(source_.matrices.at(module));
  if (format_.scheme.is_packed) return smooth_for_weights(inputs, parts, ties);
  return smooth_for_int8(workers_, inputs, parts, ties);
}

std::vector<float> LayerQuantizer::choose_key_divisors(const AttentionStatistics& attention) const {
  if (!layer_.attention || is_excluded(layer_.attention->key)) return {};
  // Several layers' queries meet such keys.
  if (layer_.attention->lends || layer_.attention->borrows_from) return {};
  const std::optional<NormLayout>& norm = layer_.attention->key_norm;
  // A gain that is stored less one cannot take a power of two exactly.
  if (norm && norm->gain_offset != 0) return {};
  // All heads share the gains of a norm on each.
  const size_t channels = attention.key_energies.size();
  const size_t period =
      norm && !layer_.attention->norms_span_heads ? layer_.attention->head_dim : channels;
  return balance_keys(attention, repeating_ties(channels, period));
}

LayerPlan LayerQuantizer::smoothed_plan(const LayerStatistics& statistics) const {
  Folds folds = {.key_divisors = choose_key_divisors(statistics.attention)};
  for (size_t i = 0; i < layer_.sites.size(); ++i) {
    const Site& site = layer_.sites[i];
    std::vector<float>& divisors = folds.input_divisors.emplace_back();
    if (!can_fold(site)) continue;
    divisors = choose_divisors(site, statistics.inputs[i]);
    fit_to_gains(architecture_.dtype, site, source_, divisors);
  }
  return with_scales(std::move(folds), statistics, kStaticHeadroom);
}

float LayerQuantizer::static_scale(float largest) const {
  return scale_for(largest, DType::kFloat8, format_.float_dtype);
}

LayerPlan LayerQuantizer::with_scales(Folds folds, const LayerStatistics& statistics,
                                      float headroom) const {
  const std::vector<Site>& sites = layer_.sites;
  OCTAVO_CHECK(statistics.inputs.size() == sites.size());
  LayerPlan plan = {.folds = std::move(folds)};
  plan.input_scales.resize(sites.size());
  if (format_.scheme.inputs.scale != InputScheme::Scale::kStatic) return plan;

  std::vector<float> largest(sites.size());
  float largest_routed = 0;
  for (size_t i = 0; i < sites.size(); ++i) {
    largest[i] = largest_after(statistics.inputs[i].maxima, plan.folds.input_divisors[i]);
    if (sites[i].routed) largest_routed = std::max(largest_routed, largest[i]);
  }
  for (size_t i = 0; i < sites.size(); ++i) {
    plan.input_scales[i] = static_scale(headroom * (sites[i].routed ? largest_routed : largest[i]));
  }
  if (format_.fp8_kv_cache && layer_.attention) {
    plan.kv_scales = choose_kv_scales(plan.folds, statistics.attention, headroom);
  }
  return plan;
}

KvScales LayerQuantizer::choose_kv_scales(const Folds& folds, const AttentionStatistics& attention,
                                          float headroom) const {
  const AttentionLayout& layout = *layer_.attention;
  float key = largest_after(attention.key_maxima, folds.key_divisors);
  if (layout.rope) key *= static_cast<float>(layout.rope->attention_factor);
  // Transformers applies a Quark checkpoint's key scale before the norm, and vLLM after it.
  if (format_.dialect == Dialect::kQuark) key = std::max(key, attention.key_maximum_before_norm);
  std::vector<float> value_maxima;
  for (const int channel : kv_channels(layout)) {
    value_maxima.push_back(attention.value_maxima[channel]);
  }
  const float value = largest_after(value_maxima, folds.input_divisors[kAttentionOutput]);
  return {.key = std::vector(layout.kv_heads, static_scale(headroom * key)),
          .value = std::vector(layout.kv_heads, static_scale(headroom * value))};
}

std::vector<TensorSet> LayerQuantizer::quantize_in_every_form(
    const Folds& folds, const LayerStatistics& statistics, std::span<const MixGroup> groups) const {
  TensorSet unquantized = source_;
  const std::map<std::string, FoldedMatrix> folded =
      apply_folds(architecture_.dtype, layer_, folds, unquantized);
  std::map<std::string, const MixGroup*> group_of;
  for (const MixGroup& group : groups) {
    for (const std::string& module : group.modules) {
      group_of[module] = &group;
      unquantized.matrices[module] = folded.at(module).stored();
    }
  }
  std::vector<TensorSet> forms(kRoundedForms + 1, unquantized);
  for (size_t index = 0; index < layer_.sites.size(); ++index) {
    std::optional<PackedRounder> rounder;
    const std::vector<std::string>& modules = layer_.sites[index].modules;
    for (size_t place = 0; place < modules.size(); ++place) {
      const std::string& module = modules[place];
      if (!group_of.contains(module)) continue;
      const FoldedMatrix& matrix = folded.at(module);
      // The experts' first matrices are one site: a gate and an up matrix for each, in turn.
      const bool of_experts = modules.size() > 1 && group_of.contains(modules.front()) &&
                              !group_of[modules.front()]->experts.empty();
      if (of_experts && place % 2 == 0) rounder.reset();
      if (!rounder && of_experts && place / 2 < statistics.expert_inputs.size()) {
        InputStatistics own = statistics.expert_inputs[place / 2];
        own.lean_on(statistics.inputs[index], kTokensOfAll);
        rounder.emplace(workers_, own, matrix.column_factors);
      }
      if (!rounder) rounder.emplace(workers_, statistics.inputs[index], matrix.column_factors);
      for (int form = 0; form < kRoundedForms; ++form) {
        const std::optional<LayerScheme>& scheme = group_of[module]->schemes[form];
        if (scheme)
          forms[form].matrices[module] = rounder->round(matrix, *scheme, format_.float_dtype);
      }
    }
  }
  return forms;
}

TensorSet LayerQuantizer::quantize(const LayerPlan& plan, const LayerStatistics* feedback) const {
  TensorSet layer = source_;
  const std::map<std::string, FoldedMatrix> folded =
      apply_folds(architecture_.dtype, layer_, plan.folds, layer);
  if (plan.kv_scales && layer_.attention)
    layer.cache_scales[layer_.attention->module] = *plan.kv_scales;
  for (size_t index = 0; index < layer_.sites.size(); ++index) {
    const Site& site = layer_.sites[index];
    std::vector<std::string> modules = site.modules;
    std::erase_if(modules, [&](const std::string& module) { return is_excluded(module); });
    if (modules.empty()) continue;
    std::vector<FoldedMatrix> parts;
    parts.reserve(modules.size());
    for (const std::string& module : modules) parts.push_back(folded.at(module));
    std::vector<QuantizedTensor> rounded = round_site(
        workers_, parts, format_, feedback ? &feedback->inputs[index] : nullptr, site.fused);
    for (size_t i = 0; i < modules.size(); ++i) {
      rounded[i].input_scale = plan.input_scales[index];
      rounded[i].input_rounding = {.dtype = format_.scheme.inputs.dtype,
                                   .static_scale = plan.input_scales[index],
                                   .group_columns = format_.scheme.inputs.group_columns};
      layer.matrices[modules[i]] = std::move(rounded[i]);
    }
  }
  return layer;
}

}  // namespace octavo
