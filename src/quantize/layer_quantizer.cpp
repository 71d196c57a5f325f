#include "quantize/layer_quantizer.h"

#include <utility>

#include "quantize/rounding.h"
#include "quantize/smoothing.h"

namespace octavo {
namespace {

// Other text has larger values than calibration saw. Once outliers are smoothed, FP8 has the
// range to spare.
constexpr float kStaticHeadroom = 2;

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

// The divisor is adjusted to one that gives a gain which `dtype` holds, so that nothing is lost.
void fit_to_gains(std::vector<float>& divisors, const std::vector<float>& gains, DType dtype) {
  for (size_t i = 0; i < divisors.size(); ++i) {
    const float exact = gains[i] / round_to(dtype, gains[i] / divisors[i]);
    divisors[i] = std::isnormal(exact) ? exact : 1;
  }
}

}  // namespace

LayerQuantizer::LayerQuantizer(Workers& workers, const ModelConfig& config,
                               const CheckpointFormat& format, WeightReader& weights, int layer)
    : workers_(workers),
      config_(config),
      format_(format),
      names_(layer_name(layer)),
      source_(config, weights, {.first_layer = layer, .layers = 1}) {}

bool LayerQuantizer::is_quantized(Site site) const {
  return std::ranges::count(format_.excluded, names_.modules[site].front()) == 0;
}

LayerPlan LayerQuantizer::plain_plan(const LayerStatistics& statistics) const {
  return with_scales({}, statistics, 1);
}

std::vector<float> LayerQuantizer::choose_divisors(Site site, const InputStatistics& inputs) const {
  const size_t channels = inputs.maxima.size();
  const std::vector<int> ties =
      site == kAttentionOutput ? kv_channels(config_) : repeating_ties(channels, channels);
  if (format_.scheme.dtype == DType::kFloat8) return smooth_for_range(inputs, ties);
  std::vector<QuantizedTensor> parts;
  for (const std::string& module : names_.modules[site])
    parts.push_back(source_.matrices.at(module));
  return smooth_for_int8(workers_, inputs, parts, ties);
}

LayerPlan LayerQuantizer::smoothed_plan(const LayerStatistics& statistics) const {
  Folds folds;
  for (const Site site : kSites) {
    const std::string& norm = names_.input_norms[site];
    // An excluded layer keeps its bytes, so nothing can be folded into it.
    if (!is_quantized(site) || (norm.empty() && !is_quantized(kSites[site - 1]))) continue;
    std::vector<float>& divisors = folds.input_divisors[site];
    divisors = choose_divisors(site, statistics.inputs[site]);
    if (!norm.empty()) fit_to_gains(divisors, source_.vectors.at(norm), config_.dtype);
  }
  if (is_quantized(kQueryKeyValue)) {
    // All heads share a norm's gains.
    const size_t channels = statistics.attention.key_energies.size();
    const size_t period = source_.contains(names_.key_norm) ? config_.head_dim : channels;
    folds.key_divisors = balance_keys(statistics.attention, repeating_ties(channels, period));
  }
  return with_scales(std::move(folds), statistics, kStaticHeadroom);
}

LayerPlan LayerQuantizer::with_scales(Folds folds, const LayerStatistics& statistics,
                                      float headroom) const {
  LayerPlan plan = {.folds = std::move(folds)};
  if (format_.scheme.inputs.scale != InputScheme::Scale::kStatic) return plan;
  const auto scale = [&](float largest) {
    return scale_for(largest * headroom, DType::kFloat8, format_.float_dtype);
  };
  for (const Site site : kSites) {
    plan.input_scales[site] =
        scale(largest_after(statistics.inputs[site].maxima, plan.folds.input_divisors[site]));
  }
  if (!format_.fp8_kv_cache) return plan;

  const AttentionStatistics& attention = statistics.attention;
  float key = largest_after(attention.key_maxima, plan.folds.key_divisors) *
              static_cast<float>(config_.rope.attention_factor);
  // Transformers applies a Quark checkpoint's key scale before the norm, and vLLM after it.
  if (format_.dialect == Dialect::kQuark) key = std::max(key, attention.key_maximum_before_norm);
  std::vector<float> value_maxima;
  for (const int channel : kv_channels(config_)) {
    value_maxima.push_back(attention.value_maxima[channel]);
  }
  const float value = largest_after(value_maxima, plan.folds.input_divisors[kAttentionOutput]);
  plan.kv_scales = {.key = std::vector(config_.num_key_value_heads, scale(key)),
                    .value = std::vector(config_.num_key_value_heads, scale(value))};
  return plan;
}

TensorSet LayerQuantizer::quantize(const LayerPlan& plan, const LayerStatistics* feedback) const {
  TensorSet layer = source_;
  const std::map<std::string, FoldedMatrix> folded =
      apply_folds(config_, names_, plan.folds, layer);
  if (plan.kv_scales) layer.cache_scales[names_.attention] = *plan.kv_scales;
  for (const Site site : kSites) {
    if (!is_quantized(site)) continue;
    const std::vector<std::string>& modules = names_.modules[site];
    std::vector<FoldedMatrix> parts;
    parts.reserve(modules.size());
    for (const std::string& module : modules) parts.push_back(folded.at(module));
    std::vector<QuantizedTensor> rounded =
        round_site(workers_, parts, format_, feedback ? &feedback->inputs[site] : nullptr);
    for (size_t i = 0; i < modules.size(); ++i) {
      rounded[i].input_scale = plan.input_scales[site];
      rounded[i].input_rounding = {.dtype = format_.scheme.inputs.dtype,
                                   .static_scale = plan.input_scales[site],
                                   .group_columns = format_.scheme.inputs.group_columns};
      layer.matrices[modules[i]] = std::move(rounded[i]);
    }
  }
  return layer;
}

}  // namespace octavo
