// Smoothing divides each input channel by a number and multiplies the weights' column by the same.
// These functions choose the divisors. Channels with the same `tie` get the same one.
#pragma once

#include <span>
#include <vector>

#include "checkpoint/quantized_tensor.h"
#include "quantize/calibration/statistics.h"

namespace octavo {

// For int8, those that minimise the expected squared error of the output.
std::vector<float> smooth_for_int8(Workers& workers, const InputStatistics& inputs,
                                   std::span<const QuantizedTensor> weights,
                                   std::span<const int> ties);

// Where only the weights are rounded: finer steps for the columns whose inputs are large.
std::vector<float> smooth_for_weights(const InputStatistics& inputs,
                                      std::span<const QuantizedTensor> weights,
                                      std::span<const int> ties);

// FP8 has the same relative error at every size within its range, so these only bring outlier
// channels near enough to the others for one static scale.
std::vector<float> smooth_for_range(const InputStatistics& inputs, std::span<const int> ties);

// Powers of two that move size from key channels to query channels until the two are alike, which
// is when a cache with one scale for each key loses least.
std::vector<float> balance_keys(const AttentionStatistics& attention, std::span<const int> ties);

}  // namespace octavo
