#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "backend/cpu/kernels/vector_kernels.h"
#include "base/thread_pool.h"

namespace octavo {

// A panel is this many neighbouring columns, laid out as [row][column] for the float tile.
inline constexpr int kPanelWidth = cpu::kTileColumns;

// What the quantizer's own arithmetic runs on. Threads split outputs and never sums, so that their
// number does not show in the result.
struct Workers {
  explicit Workers(int threads) : pool(threads) {}

  // out[row][column] += sum over i of left[row][i] * panel[i][column]. `out` is a panel too.
  void add_product(const float* left, ptrdiff_t left_stride, int rows, const float* panel,
                   int depth, float* out) const {
    const auto* right = reinterpret_cast<const std::byte*>(panel);
    vectors.multiply({.left = left,
                      .left_stride = left_stride,
                      .rows = rows,
                      .right = right,
                      .right_dtype = DType::kFloat32,
                      .depth = depth,
                      .upcoming = right,
                      .out = out,
                      .out_stride = kPanelWidth,
                      .accumulate = true});
  }

  // Calls work(first, end) for runs of `step` that cover 0 to `count`.
  template <class Work>
  void for_each_run(int count, int step, const Work& work) {
    pool.for_each((count + step - 1) / step, [&](int task, int /*thread*/) {
      work(task * step, std::min(count, (task + 1) * step));
    });
  }

  ThreadPool pool;
  const cpu::VectorKernels& vectors = cpu::vector_kernels(selected_isa());
};

struct FloatMatrix {
  int columns = 0;
  std::vector<float> values;

  int rows() const { return static_cast<int>(values.size() / columns); }
  void resize(int row_count) { values.resize(static_cast<size_t>(row_count) * columns); }
  std::span<float> row(int index) {
    return std::span(values).subspan(static_cast<size_t>(index) * columns, columns);
  }
  std::span<const float> row(int index) const {
    return std::span(values).subspan(static_cast<size_t>(index) * columns, columns);
  }
};

inline float median_of(std::vector<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace octavo
