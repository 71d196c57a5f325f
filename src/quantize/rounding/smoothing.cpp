#include "quantize/rounding/smoothing.h"

#include <numeric>

namespace octavo {
namespace {

// Keeps 16-bit gains and scales far from the ends of their range.
constexpr float kMaxDivisor = 256;

std::vector<float> sum_ties(const std::vector<float>& values, std::span<const int> ties) {
  std::vector<float> sums(values.size());
  for (size_t i = 0; i < values.size(); ++i) sums[ties[i]] += values[i];
  std::vector<float> spread(values.size());
  for (size_t i = 0; i < values.size(); ++i) spread[i] = sums[ties[i]];
  return spread;
}

// (above / below)^exponent, over its median. A channel that is unused gets 1.
std::vector<float> tied_ratios(const std::vector<float>& above, const std::vector<float>& below,
                               std::span<const int> ties, float exponent) {
  std::vector<float> ratios = sum_ties(above, ties);
  const std::vector<float> tied_below = sum_ties(below, ties);
  std::vector<float> usable;
  for (size_t i = 0; i < ratios.size(); ++i) {
    ratios[i] = std::pow(ratios[i] / tied_below[i], exponent);
    if (std::isnormal(ratios[i])) usable.push_back(ratios[i]);
  }
  const float median = usable.empty() ? 1 : median_of(usable);
  for (float& ratio : ratios) {
    ratio = std::isnormal(ratio) ? std::clamp(ratio / median, 1 / kMaxDivisor, kMaxDivisor) : 1;
  }
  return ratios;
}

float sum_of(const std::vector<float>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0F);
}

float eighth_power(float value) {
  value *= value;
  value *= value;
  return value * value;
}

// The rows of one side of a product: tokens, or weights. Each row has its own int8 step, which
// follows its largest magnitude. The 8-norm stands in for that, since it has a gradient and
// depends less on the luck of the sample.
class RoundedRows {
 public:
  RoundedRows(Workers& workers, FloatMatrix rows, const std::vector<float>& factors)
      : workers_(workers), powers_(std::move(rows)), squared_peaks_(powers_.rows()) {
    workers_.pool.for_each(powers_.rows(), [&](int row, int /*thread*/) {
      const std::span<float> values = powers_.row(row);
      for (size_t i = 0; i < values.size(); ++i) values[i] = std::abs(values[i]) * factors[i];
      const float peak = workers_.vectors.max(values);
      const float inverse = std::isnormal(peak) ? 1 / peak : 0;
      // The floor keeps the powers from being subnormal, which is slow.
      for (float& value : values) value = eighth_power(std::max(value * inverse, 0.01F));
      squared_peaks_[row] = peak * peak;
    });
  }

  // The sum of the rows' squared steps, shared out among the channels that cause them, once each
  // channel has been multiplied by a further factor.
  std::vector<float> noise_by_channel(std::vector<float> factors) const {
    for (float& factor : factors) factor = eighth_power(factor);
    std::vector<float> weights(powers_.rows());
    workers_.pool.for_each(powers_.rows(), [&](int row, int /*thread*/) {
      const float sum = workers_.vectors.dot(powers_.row(row), factors.data());
      weights[row] = squared_peaks_[row] * std::sqrt(std::sqrt(sum)) / sum;
    });
    std::vector<float> noise(powers_.columns);
    workers_.for_each_run(powers_.columns, 256, [&](int first, int end) {
      for (int row = 0; row < powers_.rows(); ++row) {
        const float* powers = powers_.row(row).data();
        const float weight = weights[row];
        for (int i = first; i < end; ++i) noise[i] += weight * powers[i];
      }
      for (int i = first; i < end; ++i) noise[i] *= factors[i];
    });
    return noise;
  }

 private:
  Workers& workers_;
  FloatMatrix powers_;
  std::vector<float> squared_peaks_;
};

FloatMatrix stack(std::span<const QuantizedTensor> parts) {
  FloatMatrix matrix = {.columns = parts.front().columns};
  int rows = 0;
  for (const QuantizedTensor& part : parts) rows += part.rows;
  matrix.resize(rows);
  int next = 0;
  for (const QuantizedTensor& part : parts) {
    for (int row = 0; row < part.rows; ++row) part.dequantize_row(row, matrix.row(next++));
  }
  return matrix;
}

std::vector<float> column_energies(const FloatMatrix& matrix) {
  std::vector<float> energies(matrix.columns);
  for (int row = 0; row < matrix.rows(); ++row) {
    const std::span<const float> values = matrix.row(row);
    for (size_t i = 0; i < values.size(); ++i) energies[i] += values[i] * values[i];
  }
  return energies;
}

std::vector<float> inverses(std::vector<float> values) {
  for (float& value : values) value = 1 / value;
  return values;
}

}  // namespace

// The error is (the tokens' squared steps) x (the weights' energy) + (the weights' squared steps)
// x (the tokens' energy). That is convex in the divisors' logarithms, and least where raising any
// one divisor saves as much as it costs.
std::vector<float> smooth_for_int8(Workers& workers, const InputStatistics& inputs,
                                   std::span<const QuantizedTensor> weights,
                                   std::span<const int> ties) {
  constexpr int kRounds = 12;
  constexpr float kStepExponent = 1.0F / 12;
  constexpr float kMaxChange = 8;
  // Error feedback later removes the rest of the weights' error.
  constexpr float kWeightErrorShare = 0.5F;

  FloatMatrix stacked = stack(weights);
  const std::vector<float> weight_energies = column_energies(stacked);
  std::vector<float> input_energies = inputs.energies();
  for (float& energy : input_energies) energy *= 1.0F * inputs.examples.rows() / inputs.gram_tokens;

  const std::vector<float> start = tied_ratios(input_energies, weight_energies, ties, 0.25F);
  const RoundedRows tokens(workers, inputs.examples, inverses(start));
  const RoundedRows rows(workers, std::move(stacked), start);

  std::vector<float> divisors = start;
  std::vector<float> changes(start.size(), 1);
  for (int round = 0; round < kRounds; ++round) {
    std::vector<float> savings = tokens.noise_by_channel(inverses(changes));
    std::vector<float> costs = rows.noise_by_channel(changes);
    std::vector<float> signal = input_energies;
    std::vector<float> gain = weight_energies;
    for (size_t i = 0; i < start.size(); ++i) {
      signal[i] *= kWeightErrorShare / (divisors[i] * divisors[i]);
      gain[i] *= divisors[i] * divisors[i];
    }
    const std::array totals = {sum_of(savings), sum_of(costs), sum_of(signal), sum_of(gain)};
    const auto [token_noise, weight_noise, all_signal, all_gain] = totals;
    for (size_t i = 0; i < start.size(); ++i) {
      savings[i] = savings[i] * all_gain + weight_noise * signal[i];
      costs[i] = token_noise * gain[i] + costs[i] * all_signal;
    }
    const std::vector<float> steps = tied_ratios(savings, costs, ties, kStepExponent);
    for (size_t i = 0; i < start.size(); ++i) {
      changes[i] = std::clamp(changes[i] * steps[i], 1 / kMaxChange, kMaxChange);
      divisors[i] = start[i] * changes[i];
    }
  }
  return divisors;
}

std::vector<float> smooth_for_weights(const InputStatistics& inputs,
                                      std::span<const QuantizedTensor> weights,
                                      std::span<const int> ties) {
  std::vector<float> energies(ties.size());
  for (const QuantizedTensor& part : weights) {
    std::ranges::transform(energies, column_energies(stack({&part, 1})), energies.begin(),
                           std::plus());
  }
  // Half of what plain rounding would want, since error feedback also spares those columns.
  constexpr float kExponent = 0.125F;
  return tied_ratios(inputs.energies(), energies, ties, kExponent);
}

std::vector<float> smooth_for_range(const InputStatistics& inputs, std::span<const int> ties) {
  // Half of the excess goes to the weights, whose range is as limited. No channel is enlarged,
  // since one that was quiet in calibration may not be so later.
  std::vector<float> divisors =
      tied_ratios(inputs.maxima, std::vector<float>(ties.size(), 1), ties, 0.5F);
  for (float& divisor : divisors)
    divisor = std::exp2(std::floor(std::log2(std::max(divisor, 1.0F))));
  return divisors;
}

std::vector<float> balance_keys(const AttentionStatistics& attention, std::span<const int> ties) {
  std::vector<float> divisors =
      tied_ratios(attention.key_energies, attention.query_energies, ties, 0.25F);
  for (float& divisor : divisors) {
    divisor = std::exp2(std::clamp(std::round(std::log2(divisor)), -2.0F, 6.0F));
  }
  return divisors;
}

}  // namespace octavo
