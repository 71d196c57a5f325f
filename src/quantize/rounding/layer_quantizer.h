#pragma once

#include <optional>

#include "quantize/calibration/statistics.h"
#include "quantize/output/output_plan.h"
#include "quantize/rounding/folding.h"
#include "quantize/search/mix.h"

namespace octavo {

// All that a quantized layer takes from calibration, but for error feedback. It is small enough
// to keep for every layer.
struct LayerPlan {
  Folds folds;
  // One for each site, with a value only in static schemes.
  std::vector<std::optional<float>> input_scales;
  std::optional<KvScales> kv_scales;

  void pass(Archive& archive) {
    KvScales scales = kv_scales.value_or(KvScales());
    archive(folds, input_scales, scales.key, scales.value);
    if (!scales.key.empty()) kv_scales = scales;
  }
};

// Makes quantized forms of one decoder layer.
class LayerQuantizer {
 public:
  LayerQuantizer(Workers& workers, const Architecture& architecture, const OutputPlan& output,
                 WeightReader& weights, int layer);

  // Scales follow the largest magnitudes, and nothing is folded.
  LayerPlan plain_plan(const LayerStatistics& statistics) const;
  LayerPlan smoothed_plan(const LayerStatistics& statistics) const;
  // With null for `feedback`, weights go to the nearest code.
  TensorSet quantize(const LayerPlan& plan, const LayerStatistics* feedback) const;
  // The layer with all these groups in each Form. One that lacks a form stays unquantized there.
  std::vector<TensorSet> quantize_in_every_form(const Folds& folds,
                                                const LayerStatistics& statistics,
                                                std::span<const MixGroup> groups) const;

  TensorSet& source() { return source_; }

 private:
  bool is_excluded(const std::string& module) const { return output_.excluded.contains(module); }
  bool can_fold(const Site& site) const;
  std::vector<float> choose_divisors(const Site& site, const InputStatistics& inputs) const;
  std::vector<float> choose_key_divisors(const AttentionStatistics& attention) const;
  LayerPlan with_scales(Folds folds, const LayerStatistics& statistics, float headroom) const;
  KvScales choose_kv_scales(const Folds& folds, const AttentionStatistics& attention,
                            float headroom) const;
  float static_scale(float largest) const;

  Workers& workers_;
  const Architecture& architecture_;
  const OutputPlan& output_;
  const CheckpointFormat& format_;
  LayerSites layer_;
  TensorSet source_;
};

}  // namespace octavo
