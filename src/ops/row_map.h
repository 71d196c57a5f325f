// Work on single rows that no layer takes in: norms after a block, soft caps and the gates of
// residual streams.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "checkpoint/quantized_tensor.h"

namespace octavo {

// x / sqrt(mean(x^2) + epsilon) * gains
struct RmsNorm {
  std::vector<float> gains;
  float epsilon = 0;
};

// GELU is the form with tanh. The last is the sigmoid of a signed square root.
enum class Activation { kNone, kSilu, kGelu, kSigmoid, kTanh, kSigmoidOfRoot };

// Where a row has the values for each group and column.
struct Operand {
  // The last two have one value for all of a group's columns, or for a column of all groups.
  enum class Spread { kEach, kPerGroup, kPerColumn };

  int first = 0;
  Spread spread = Spread::kEach;

  int at(int group, int column, int width) const {
    if (spread == Spread::kPerGroup) return first + group;
    return first + (spread == Spread::kEach ? group * width : 0) + column;
  }
};

// out = kept * out + scale * activation(in_scale * norm(in)) * other
//
// Terms with the same place in `out` are added up. Where `in` or `out` has one value for a group,
// there is an `other`, which never has.
struct RowMapSpec {
  int groups = 1;
  int width = 0;
  Operand in;
  // Of each group by itself, with a gain for each group and column.
  std::optional<RmsNorm> norm;
  // If set, the norm takes its mean over these columns of the row instead.
  std::optional<IndexRange> normed_columns;
  float in_scale = 1;
  Activation activation = Activation::kNone;
  Operand other;
  float scale = 1;
  Operand out;
  // With 0, `out` is not read.
  float kept = 0;

  static RowMapSpec of(RmsNorm norm, int groups = 1) {
    const int width = static_cast<int>(norm.gains.size()) / groups;
    return {.groups = groups, .width = width, .norm = std::move(norm)};
  }
  IndexRange normed_columns_of(int group) const {
    return normed_columns.value_or(IndexRange{in.at(group, 0, width), width});
  }
};

}  // namespace octavo
