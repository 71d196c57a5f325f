#include "checkpoint/quantized_tensor.h"

#include <algorithm>

#include "base/error.h"
#include "base/mapped_file.h"

namespace octavo {

std::span<const std::byte> QuantizedTensor::row_bytes(int first_row, int row_count) const {
  OCTAVO_CHECK(first_row >= 0 && row_count >= 0 && row_count <= rows - first_row);
  const size_t stride = static_cast<size_t>(columns) * size_of(dtype);
  return values.subspan(first_row * stride, row_count * stride);
}

void QuantizedTensor::dequantize_row(int row, std::span<float> out) const {
  OCTAVO_CHECK(out.size() == static_cast<size_t>(columns));
  widen_to_float(dtype, row_bytes(row), out);
  if (scales.empty()) return;
  const size_t blocks_per_row = (columns + block_columns - 1) / block_columns;
  const float* scale = &scales[row / block_rows * blocks_per_row];
  for (int begin = 0; begin < columns; begin += block_columns, ++scale) {
    const float factor = *scale;
    for (float& value : out.subspan(begin, std::min(block_columns, columns - begin))) {
      value *= factor;
    }
  }
}

void QuantizedTensor::drop_pages(int first_row, int row_count) const {
  if (file) file->drop_pages(row_bytes(first_row, row_count));
}

}  // namespace octavo
