#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "base/mapped_file.h"
#include "checkpoint/quantized_tensor.h"

namespace octavo::cpu {

// Reads rows of weights, some at a time. Not through the mapping, so the stored form is never
// resident and a short file is no crash.
class RowReader {
 public:
  // The buffer holds that many rows of every part that is read.
  RowReader(std::span<std::byte> buffer, int rows_ahead)
      : buffer_(buffer), rows_ahead_(rows_ahead) {}

  // Also gives the row as it is stored. One that cannot be read is NaN, and has no bytes.
  std::span<const std::byte> read(const QuantizedTensor& part, int row, std::span<float> out) {
    const std::span<const std::byte> stored = read_stored(part, row);
    if (stored.empty()) {
      std::ranges::fill(out, std::nanf(""));
    } else {
      part.dequantize_row(row, stored, out);
    }
    return stored;
  }

  std::span<const std::byte> read_stored(const QuantizedTensor& part, int row) {
    std::span<const std::byte> stored = part.row_bytes(row);
    if (part.file) {
      if (&part != part_ || row < rows_.first || row >= rows_.first + rows_.count) {
        part_ = &part;
        rows_ = {row, std::min(rows_ahead_, part.rows - row)};
        readable_ = part.file->copy(part.row_bytes(rows_.first, rows_.count), buffer_.data());
      }
      if (!readable_) return {};
      stored = buffer_.subspan((row - rows_.first) * part.row_stride_bytes(), stored.size());
    }
    return stored;
  }

 private:
  std::span<std::byte> buffer_;
  int rows_ahead_;
  const QuantizedTensor* part_ = nullptr;
  IndexRange rows_;
  bool readable_ = false;
};

}  // namespace octavo::cpu
