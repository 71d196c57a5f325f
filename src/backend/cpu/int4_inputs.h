#pragma once

#include <algorithm>

#include "backend/cpu/context.h"

namespace octavo::cpu {

// Rows in int8 with a scale for each block, as the int4 kernels take them.
class Int4Inputs {
 public:
  void reserve(int rows, int inputs) { blocks_.reserve(rows, inputs / kInt4BlockColumns); }

  // With `keep_remainder`, the values are left as what was rounded off.
  void quantize(const VectorKernels& vectors, std::span<float> values, bool keep_remainder,
                int row) const {
    Int4Input* block = blocks_.data(row);
    for (size_t at = 0; at < values.size(); at += kInt4BlockColumns, ++block) {
      const std::span<float> own = values.subspan(at, kInt4BlockColumns);
      const auto [scale, code_sum] = vectors.quantize(own, block->codes);
      block->scale = scale;
      block->start = -kInt4Centre * code_sum;
      for (int half = 0; half < 2; ++half) {
        const int8_t* codes = block->codes + half * kInt4BlockColumns / 2;
        for (int lane = 0; lane < 2; ++lane, codes += 2) {
          const int sum = codes[0] + codes[1] + codes[4] + codes[5] + codes[8] + codes[9] +
                          codes[12] + codes[13];
          block->lane_starts[half][lane] = static_cast<int16_t>(-kInt4Centre * sum);
        }
      }
      if (!keep_remainder) continue;
      for (int i = 0; i < kInt4BlockColumns; ++i)
        own[i] -= scale * static_cast<float>(block->codes[i]);
    }
  }

  Int4Tile tile(const std::byte* group, IndexRange rows, float* sums) const {
    return {group, blocks_.data(rows.first), blocks_.stride(), rows.count, sums};
  }

 private:
  Rows<Int4Input> blocks_;
};

}  // namespace octavo::cpu
