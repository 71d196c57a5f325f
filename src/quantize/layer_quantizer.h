#pragma once

#include <optional>

#include "quantize/folding.h"
#include "quantize/statistics.h"

namespace octavo {

// All that a quantized layer takes from calibration, but for error feedback. It is small enough
// to keep for every layer.
struct LayerPlan {
  Folds folds;
  // Only for static schemes.
  PerSite<std::optional<float>> input_scales;
  std::optional<KvScales> kv_scales;
};

// Makes 8-bit forms of one decoder layer.
class LayerQuantizer {
 public:
  LayerQuantizer(Workers& workers, const ModelConfig& config, const CheckpointFormat& format,
                 WeightReader& weights, int layer);

  // Scales follow the largest magnitudes, and nothing is folded.
  LayerPlan plain_plan(const LayerStatistics& statistics) const;
  LayerPlan smoothed_plan(const LayerStatistics& statistics) const;
  // With null for `feedback`, weights go to the nearest code.
  TensorSet quantize(const LayerPlan& plan, const LayerStatistics* feedback) const;

  TensorSet& source() { return source_; }

 private:
  bool is_quantized(Site site) const;
  std::vector<float> choose_divisors(Site site, const InputStatistics& inputs) const;
  LayerPlan with_scales(Folds folds, const LayerStatistics& statistics, float headroom) const;

  Workers& workers_;
  const ModelConfig& config_;
  const CheckpointFormat& format_;
  LayerNames names_;
  TensorSet source_;
};

}  // namespace octavo
