#include "backend/ref/linear.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace octavo::ref {
namespace {

Row int8_weights(const Row& row, const PeakColumns& peak_columns) {
  const Row exact = rotated(row, kRotationWidth);
  Row nearest = rounded(exact, DType::kInt8);
  const float scale =
      std::abs(std::ranges::max(nearest, {}, [](float value) { return std::abs(value); })) / 127;
  if (!std::isnormal(scale) || !all_finite(nearest)) return nearest;
  std::vector<int8_t> codes;
  for (const float value : nearest) codes.push_back(static_cast<int8_t>(std::rint(value / scale)));
  peak_columns.cancel_errors(exact, scale, codes.data());
  std::ranges::transform(codes, nearest.begin(), [&](int8_t code) { return code * scale; });
  return nearest;
}

}  // namespace

Linear::Linear(LinearSpec spec, const Numerics& numerics, const PeakColumns& peak_columns)
    : spec_(std::move(spec)),
      dtype_(numerics.weight_dtype(spec_)),
      rescores_(numerics.rescores(spec_)),
      spares_first_rows_(numerics.spares_first_rows(spec_)),
      input_rounding_(numerics.input_rounding(spec_)) {
  for (const QuantizedTensor& part : spec_.parts) {
    for (int index = 0; index < part.rows; ++index) {
      Row row(part.columns);
      part.dequantize_row(index, row);
      if (!all_finite(row)) refuse_not_finite(part);
      rows_.push_back(dtype_ == DType::kInt8 ? int8_weights(row, peak_columns)
                                             : rounded(row, dtype_));
    }
  }
}

Row Linear::apply(const Row& input, bool is_first) const {
  const Row normed = normalized(input, spec_.input_norm);
  Row seen = input_rounding_ ? rounded(normed, *input_rounding_) : normed;
  if (dtype_ == DType::kInt8) {
    seen = rotated(normed, kRotationWidth);
    if (!is_first || !spares_first_rows_) seen = rounded(seen, DType::kInt8);
  }
  Row out(rows_.size());
  for (size_t i = 0; i < out.size(); ++i) {
    const double scale = spec_.scale_of_row(static_cast<int>(i));
    out[i] =
        static_cast<float>(scale * dot(rows_[i], seen) + (spec_.bias.empty() ? 0 : spec_.bias[i]));
  }

  if (rescores_ && all_finite(out)) {
    std::vector<int> largest = ranking(out);
    largest.resize(std::min<size_t>(largest.size(), kRescoredLogits));
    Row stored(normed.size());
    for (const int index : largest) {
      spec_.parts.front().dequantize_row(index, stored);
      out[index] = static_cast<float>(dot(stored, normed));
    }
  }
  if (spec_.gate != Activation::kNone) {
    const size_t half = out.size() / 2;
    for (size_t i = 0; i < half; ++i) {
      out[i] = static_cast<float>(activated(spec_.gate, out[i]) * out[half + i]);
    }
    out.resize(half);
  }
  return out;
}

}  // namespace octavo::ref
