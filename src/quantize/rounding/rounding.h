// From a site's weights to codes and their scales.
#pragma once

#include <span>
#include <vector>

#include "checkpoint/checkpoint_writer.h"
#include "quantize/calibration/statistics.h"
#include "quantize/rounding/error_feedback.h"
#include "quantize/rounding/folding.h"

namespace octavo {

// With `inputs`, it searches for the scales and feeds errors back. With null, each scale follows
// the largest weight and each weight goes to the nearest code. A scale per tensor is shared by each
// run of `fused` parts, since an engine that fuses them would otherwise round them again.
std::vector<QuantizedTensor> round_site(Workers& workers, std::span<const FoldedMatrix> parts,
                                        const CheckpointFormat& format,
                                        const InputStatistics* inputs, size_t fused = 1);

// For the matrices of one site, in packed schemes and with error feedback.
class PackedRounder {
 public:
  // `divisors` are those that smoothing gave the inputs.
  PackedRounder(Workers& workers, const InputStatistics& inputs, std::span<const float> divisors);

  QuantizedTensor round(const FoldedMatrix& matrix, const LayerScheme& scheme,
                        DType scale_dtype) const;

 private:
  Workers& workers_;
  std::vector<float> energies_;
  std::vector<FeedbackBlock> blocks_;
};

}  // namespace octavo
