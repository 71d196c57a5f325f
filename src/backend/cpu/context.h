#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "backend/cpu/kernels/int4_kernel.h"
#include "backend/cpu/kernels/int8_kernel.h"
#include "backend/cpu/kernels/vector_kernels.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory_block.h"
#include "base/thread_pool.h"
#include "ops/backend.h"

namespace octavo::cpu {

// What every operation of the CPU back end runs on.
struct Context {
  ThreadPool& pool;
  const Int8Kernel& int8;
  const VectorKernels& vectors;
  Int4Kernel multiply_int4;
  void (*multiply_codes)(const CodeTile& tile) = int8.multiply_codes != nullptr
                                                     ? int8.multiply_codes
                                                     : vectors.multiply_codes;

  // Without a norm it copies.
  void normalize(std::span<const float> in, const std::optional<RmsNorm>& norm, float* out) const {
    if (norm) return vectors.rms_norm(in, norm->gains.data(), norm->epsilon, out);
    std::ranges::copy(in, out);
  }
};

// Rows with room to write a whole tile past their end. Memory that is never used costs nothing.
template <class Element>
class Rows {
 public:
  Rows() = default;
  // The extra cache line keeps rows of a power-of-two width out of one another's cache sets.
  Rows(int max_rows, int width)
      : max_rows_(max_rows),
        width_(width),
        stride_(round_up<ptrdiff_t>(width, 64) + divide_up<ptrdiff_t>(64, sizeof(Element))),
        memory_(allocate(sizeof(Element) * stride_ * max_rows)) {}

  // Makes it at least this large. The contents may be lost.
  void reserve(int max_rows, int width) {
    if (max_rows <= max_rows_ && width <= width_) return;
    *this = Rows(std::max(max_rows, max_rows_), std::max(width, width_));
  }

  int max_rows() const { return max_rows_; }
  int width() const { return width_; }
  ptrdiff_t stride() const { return stride_; }
  Element* data(int row) const { return memory_.as<Element>() + row * stride_; }
  std::span<Element> row(int index) const { return {data(index), static_cast<size_t>(width_)}; }

 private:
  // A task touches a little of many rows, so small pages would each need their own translation.
  static MemoryBlock allocate(size_t size_bytes) {
    constexpr size_t kHugePageBytes = 2 << 20;
    using Pages = MemoryBlock::Pages;
    return MemoryBlock(size_bytes, size_bytes < kHugePageBytes ? Pages::kSmall : Pages::kHuge);
  }

  int max_rows_ = 0;
  int width_ = 0;
  ptrdiff_t stride_ = 0;
  MemoryBlock memory_;
};

class HostActivations : public Activations, public Rows<float> {
 public:
  using Rows::Rows;

  int rows() const { return rows_; }
  void set_rows(int rows) {
    OCTAVO_CHECK(rows <= max_rows());
    rows_ = rows;
  }

 private:
  int rows_ = 0;
};

}  // namespace octavo::cpu
