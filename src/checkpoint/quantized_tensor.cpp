#include "checkpoint/quantized_tensor.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/mapped_file.h"

namespace octavo {
namespace {

// A size of blocks that start with the range, none of which straddles two of the old ones.
int block_within(IndexRange range, int block) {
  const int offset = range.first % block;
  return offset + range.count <= block ? range.count : std::gcd(offset, block);
}

}  // namespace

std::span<const std::byte> QuantizedTensor::row_bytes(int first_row, int row_count) const {
  OCTAVO_CHECK(first_row >= 0 && row_count >= 0 && row_count <= rows - first_row);
  if (row_count == 0) return {};
  return values.subspan(first_row * row_stride_bytes(),
                        (row_count - 1) * row_stride_bytes() + bytes_of(dtype, columns));
}

void QuantizedTensor::dequantize_row(int row, std::span<float> out) const {
  make_values();
  dequantize_row(row, row_bytes(row), out);
}

void QuantizedTensor::dequantize_row(int row, std::span<const std::byte> stored,
                                     std::span<float> out) const {
  OCTAVO_CHECK(out.size() == static_cast<size_t>(columns));
  widen_to_float(dtype, stored, out);
  scale_row(row, out);
}

void QuantizedTensor::scale_row(int row, std::span<float> widened) const {
  if (scales.empty()) return;
  const size_t first = row / block_rows * scales_per_row();
  const float* scale = &scales[first];
  if (!zero_points.empty()) {
    for (int column = 0, next = 0, group = -1; column < columns; ++column) {
      if (column == next) next = (++group + 1) * block_columns;
      const int own = column_groups ? (*column_groups)[column] : group;
      // An unsigned byte was widened as a signed one.
      const float code = widened[column] < 0 ? widened[column] + 256 : widened[column];
      widened[column] = (code - static_cast<float>(zero_points[first + own])) * scale[own];
    }
    return;
  }
  for (int begin = 0; begin < columns; begin += block_columns, ++scale) {
    const float factor = *scale;
    for (float& value : widened.subspan(begin, std::min(block_columns, columns - begin))) {
      value *= factor;
    }
  }
}

void QuantizedTensor::read_row(int row, std::span<float> out) const {
  if (!file) return dequantize_row(row, out);

  std::array<std::byte, 16384> piece;
  std::span<float> rest = out;
  for (std::span<const std::byte> stored = row_bytes(row); !stored.empty();) {
    const size_t bytes = std::min(stored.size(), piece.size());
    if (!file->copy(stored.first(bytes), piece.data())) {
      std::ranges::fill(out, std::numeric_limits<float>::quiet_NaN());
      return;
    }
    const size_t count =
        std::min(dtype == DType::kInt4 ? 2 * bytes : bytes / size_of(dtype), rest.size());
    widen_to_float(dtype, piece, rest.first(count));
    stored = stored.subspan(bytes);
    rest = rest.subspan(count);
  }
  scale_row(row, out);
}

QuantizedTensor QuantizedTensor::slice(IndexRange row_range, IndexRange column_range) const {
  OCTAVO_CHECK(row_range.first + row_range.count <= rows &&
               column_range.first + column_range.count <= columns);
  if (dtype == DType::kInt4 && column_range.first % 2 != 0) {
    throw_input_error("{} cannot be split inside a byte. Use another --tensor-parallel-size.",
                      origin);
  }
  QuantizedTensor part = *this;
  part.rows = row_range.count;
  part.columns = column_range.count;
  part.skipped_columns += columns - part.columns;
  // A dry run has no values.
  if (!values.empty()) {
    part.values =
        row_bytes(row_range.first, row_range.count).subspan(bytes_of(dtype, column_range.first));
  }
  if (scales.empty() || (part.rows == rows && part.columns == columns)) return part;

  part.block_rows = block_within(row_range, block_rows);
  // Columns that name their groups keep all of a row's scales.
  IndexRange scaled = {0, static_cast<int>(scales_per_row()) * block_columns};
  if (!column_groups) {
    scaled = column_range;
    part.block_columns = block_within(column_range, block_columns);
  } else if (part.columns < columns) {
    const auto first = column_groups->begin() + column_range.first;
    part.column_groups = std::make_shared<const std::vector<int32_t>>(first, first + part.columns);
  }
  part.scales.clear();
  part.zero_points.clear();
  for (int row = 0; row < part.rows; row += part.block_rows) {
    const size_t first = (row_range.first + row) / block_rows * scales_per_row();
    for (int column = 0; column < scaled.count; column += part.block_columns) {
      const size_t at = first + (scaled.first + column) / block_columns;
      part.scales.push_back(scales[at]);
      if (!zero_points.empty()) part.zero_points.push_back(zero_points[at]);
    }
  }
  return part;
}

void QuantizedTensor::drop_pages(int first_row, int row_count) const {
  if (file) file->drop_pages(row_bytes(first_row, row_count));
}

void QuantizedTensor::require_unchanged() const {
  if (file) file->require_unchanged();
}

}  // namespace octavo
