#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/gpu/queue.h"
#include "base/thread_pool.h"
#include "ops/int4_weights.h"
#include "ops/peak_columns.h"
#include "ops/weights.h"

namespace octavo::gpu {

// One layer, or experts of one shape, on the device as kernels/layout.h describes.
struct Matrix {
  struct Piece {
    MatrixPiece shape;
    Memory values;
  };

  // Throws an InputError if a value is not finite.
  void require_finite() const;
  size_t row_bytes() const {
    return dtype == DType::kInt4 ? int4.row_bytes() : size_of(dtype) * columns;
  }

  DType dtype = DType::kFloat32;
  // Both with padding. The rows are those of one expert.
  int rows = 0;
  int columns = 0;
  // With kInt4.
  Int4Format int4;
  std::vector<Piece> pieces;
  Memory row_factors;
  // If set, each expert's column_order.
  Memory input_order;
  // Of a part whose values are not all finite, or empty. Such a row is all NaN.
  std::string damaged_origin;
};

// Reads stored matrices, a few megabytes at a time, and leaves them on the device. Integer rows are
// rotated and rounded by the CPU back end's kernels, so both have the very same weights.
class MatrixPacker {
 public:
  MatrixPacker(Queue& queue, int threads) : queue_(queue), threads_(threads) {}

  std::shared_ptr<const Matrix> pack(std::span<const LinearSpec* const> stack, DType dtype,
                                     const PeakColumns& peak_columns = {});
  PeakColumns peak_columns_of(const LinearSpec& spec, const Numerics& numerics) {
    return {spec, numerics, threads_};
  }
  // With its exact values. The table that was asked for last is not packed again.
  std::shared_ptr<const Matrix> table(const QuantizedTensor& tensor);

 private:
  bool is_last_table(const QuantizedTensor& tensor) const;

  Queue& queue_;
  ThreadPool threads_;
  std::weak_ptr<const Matrix> last_table_;
  // While its owner lives, no other tensor can lie at its address.
  std::weak_ptr<const void> last_owner_;
  QuantizedTensor last_tensor_;
};

}  // namespace octavo::gpu
