// Error feedback, as in GPTQ: columns are rounded one after another, and those still to come take
// up as much of the error as their inputs' correlation allows.
//
// With the inputs' Gram matrix as R'R, R upper triangular, a row's errors e cost |R e|^2. Going
// from the last column to the first, and rounding w[k] + sum over i > k of R[k][i] / R[k][k] *
// e[i], leaves only each rounding's own error in each term. So no inverse is needed.
#pragma once

#include <span>
#include <vector>

#include "quantize/calibration/statistics.h"

namespace octavo {

struct FeedbackBlock {
  // Columns of the weights, the costliest last. `shares` follows this order.
  std::vector<int> columns;
  // R[k][i] / R[k][k], right of the diagonal.
  FloatMatrix shares;
};

// `divisors` are those that smoothing gave the inputs. `noise` is each column's squared rounding
// error, up to a common factor.
std::vector<FeedbackBlock> plan_feedback(Workers& workers, const InputStatistics& inputs,
                                         std::span<const float> divisors,
                                         std::span<const float> noise);

}  // namespace octavo
