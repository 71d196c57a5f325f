#include "backend/ref/linear.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "ops/int4_weights.h"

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

// ops/int4_weights chooses the codes, from a rotation that is computed as the other back ends do:
// its search would make much of the last bit.
Row int4_weights(const Row& row) {
  Row exact = row;
  exact.resize(round_up<size_t>(row.size(), kRotationWidth));
  for (float& value : exact) value /= 8;
  for (size_t distance = 1; distance < kRotationWidth; distance *= 2) {
    for (size_t i = 0; i < exact.size(); ++i) {
      if ((i & distance) != 0) continue;
      exact[i | distance] =
          std::exchange(exact[i], exact[i] + exact[i | distance]) - exact[i | distance];
    }
  }
  const Int4Format format = {true, static_cast<int>(exact.size()), kInt4BlockColumns};
  Int4Row codes;
  codes.reserve(format.columns);
  codes.round(exact);
  for (int i = 0; i < format.columns; ++i) exact[i] = codes.scale * codes.weight(format, i);
  return exact;
}

// A block is consecutive places of `order`, or columns if that is empty.
Row rounded_in_blocks(Row row, std::span<const int32_t> order) {
  const auto at = [&](size_t place) -> float& { return row[order.empty() ? place : order[place]]; };
  for (size_t first = 0; first < row.size(); first += kInt4BlockColumns) {
    Row block(std::min<size_t>(kInt4BlockColumns, row.size() - first));
    for (size_t i = 0; i < block.size(); ++i) block[i] = at(first + i);
    block = rounded(block, DType::kInt8);
    for (size_t i = 0; i < block.size(); ++i) at(first + i) = block[i];
  }
  return row;
}

Row times(const QuantizedTensor& matrix, const Row& input) {
  Row out;
  Row row(matrix.columns);
  for (int index = 0; index < matrix.rows; ++index) {
    matrix.dequantize_row(index, row);
    out.push_back(static_cast<float>(dot(row, input)));
  }
  return out;
}

}  // namespace

Linear::Linear(LinearSpec spec, const Numerics& numerics, const PeakColumns& peak_columns)
    : spec_(std::move(spec)),
      dtype_(numerics.weight_dtype(spec_)),
      is_rotated_(dtype_ == DType::kInt8 ||
                  (dtype_ == DType::kInt4 && !Int4Format::keeps(spec_.parts))),
      rescores_(numerics.rescores(spec_)),
      spares_first_rows_(numerics.spares_first_rows(spec_)),
      input_rounding_(numerics.input_rounding(spec_)) {
  for (const QuantizedTensor& part : spec_.parts) {
    for (int index = 0; index < part.rows; ++index) {
      Row row(part.columns);
      part.dequantize_row(index, row);
      if (!all_finite(row)) refuse_not_finite(part);
      if (dtype_ == DType::kInt4) {
        rows_.push_back(is_rotated_ ? int4_weights(row) : row);
      } else {
        rows_.push_back(is_rotated_ ? int8_weights(row, peak_columns) : rounded(row, dtype_));
      }
    }
  }
}

Row Linear::apply(const Row& input, bool is_first, AdapterId adapter) const {
  const Row normed = normalized(input, spec_.input_norm);
  Row seen = input_rounding_ ? rounded(normed, *input_rounding_) : normed;
  if (is_rotated_) seen = rotated(normed, kRotationWidth);
  if (is_integer(dtype_) && (!is_first || !spares_first_rows_)) {
    const auto order = is_rotated_ ? std::vector<int32_t>() : column_order(spec_.parts.front());
    seen = dtype_ == DType::kInt8 ? rounded(seen, DType::kInt8) : rounded_in_blocks(seen, order);
  }
  Row out(rows_.size());
  for (size_t i = 0; i < out.size(); ++i) {
    const double scale = spec_.scale_of_row(static_cast<int>(i));
    out[i] =
        static_cast<float>(scale * dot(rows_[i], seen) + (spec_.bias.empty() ? 0 : spec_.bias[i]));
  }
  for (const AdapterTerm& term : spec_.adapters) {
    if (term.adapter != adapter) continue;
    const Row added = times(term.up, times(term.down, normed));
    for (size_t i = 0; i < added.size(); ++i) out[term.first_row + i] += term.scale * added[i];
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
