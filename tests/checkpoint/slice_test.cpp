#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "base/arithmetic.h"
#include "checkpoint/quantized_tensor.h"

namespace octavo {
namespace {

TEST(Slice, HasTheValuesOfThatPartUnderAnyBlocksOfScales) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return static_cast<int>(1 + random() % most); };
  const auto range_in = [&](int size) {
    const int first = up_to(size) - 1;
    return IndexRange{first, up_to(size - first)};
  };
  std::vector<int8_t> codes(40 * 40);
  std::iota(codes.begin(), codes.end(), int8_t{});

  for (int round = 0; round < 2000; ++round) {
    QuantizedTensor whole = {.dtype = DType::kInt8, .rows = up_to(40), .columns = up_to(40)};
    whole.values = std::as_bytes(std::span(codes)).first(whole.rows * whole.columns);
    whole.block_rows = up_to(whole.rows);
    whole.block_columns = up_to(whole.columns);
    whole.scales.resize(divide_up(whole.rows, whole.block_rows) *
                        divide_up(whole.columns, whole.block_columns));
    std::iota(whole.scales.begin(), whole.scales.end(), 1.0F);

    // The second time, it is a slice of a slice.
    for (int depth = 0; depth < 2; ++depth) {
      const IndexRange rows = range_in(whole.rows);
      const IndexRange columns = range_in(whole.columns);
      const QuantizedTensor part = whole.slice(rows, columns);
      std::vector<float> all(whole.columns);
      std::vector<float> some(columns.count);
      for (int row = 0; row < rows.count; ++row) {
        whole.dequantize_row(rows.first + row, all);
        part.dequantize_row(row, some);
        ASSERT_TRUE(std::equal(some.begin(), some.end(), all.begin() + columns.first)) << round;
      }
      whole = part;
    }
  }
}

}  // namespace
}  // namespace octavo
