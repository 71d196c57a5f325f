#include <algorithm>
#include <functional>
#include <numeric>

#include "backend/conformance.h"
#include "backend/cpu/kernels/int8_kernel.h"
#include "backend/cpu/kernels/vector_kernels.h"
#include "base/random.h"

namespace octavo::cpu {
namespace {

// Gives the entry of a matrix at a row and a column.
using Entries = std::function<int(int, int)>;

class Kernels : public IsaTest {
 protected:
  void expect_exact(int tokens, int columns, const Entries& weight, const Entries& code) const {
    const Int8Kernel& kernel = int8_kernel(GetParam());
    std::vector<int> weights(kGroupRows * columns);
    std::vector<uint8_t> group(weights.size());
    for (int i = 0; i < kGroupRows * columns; ++i) {
      const int row = i / columns;
      const int column = i % columns;
      weights[i] = weight(row, column);
      group[row / kPanelRows * kPanelRows * columns + column / 4 * kPanelStepBytes +
            row % kPanelRows * 4 + column % 4] = weights[i] + kernel.weight_offset;
    }

    std::vector<int8_t> codes(tokens * columns);
    std::vector<Spill> spills(codes.size() / kQuadColumns);
    std::vector<Int8Token> prepared(tokens);
    std::vector<int32_t> wanted;
    for (int token = 0; token < tokens; ++token) {
      int8_t* own = &codes[token * columns];
      for (int column = 0; column < columns; ++column) own[column] = code(token, column);
      for (int row = 0; row < kGroupRows; ++row) {
        wanted.push_back(std::inner_product(own, own + columns, &weights[row * columns], 0));
      }
      prepared[token] = {.codes = own,
                         .spills = &spills[token * columns / kQuadColumns],
                         .code_sum = std::accumulate(own, own + columns, 0)};
      if (kernel.prepare != nullptr) kernel.prepare(prepared[token], columns);
    }

    std::vector<int32_t> sums(wanted.size());
    kernel.multiply(
        {group.data(), group.data(), columns, prepared.data(), tokens, columns, sums.data()});
    ASSERT_EQ(sums, wanted);

    if (kernel.multiply_streams == nullptr) return;
    std::ranges::fill(sums, 0);
    std::vector<Int8Tile> tiles;
    for (int token = 0; token < tokens; ++token) {
      tiles.push_back({group.data(), group.data(), columns, &prepared[token], 1, columns,
                       &sums[token * kGroupRows]});
      if (tiles.size() < kStreams && token + 1 < tokens) continue;
      kernel.multiply_streams(tiles);
      tiles.clear();
    }
    ASSERT_EQ(sums, wanted);
  }

  static Entries random_entries(int seed) {
    return [seed](int row, int column) {
      return static_cast<int>(random_bits(seed * 1000 + row, column) % 256) - 128;
    };
  }

  const VectorKernels& vectors_ = vector_kernels(GetParam());
};

TEST_P(Kernels, Int8IsExactForEveryRunOfTokens) {
  for (int tokens = 1; tokens <= 19; ++tokens) {
    expect_exact(tokens, 64 * (1 + tokens % 3), random_entries(tokens), random_entries(-tokens));
  }
}

// Saturation needs extreme weights beside each other, and depends on the pair of codes.
TEST_P(Kernels, Int8IsExactForEveryPairOfCodesAgainstExtremeWeights) {
  const auto extreme = [](int row, int column) {
    return (row >> column % 4 & 1) != 0 ? 127 : -128;
  };
  expect_exact(256, 512, extreme,
               [](int token, int column) { return (column % 2 == 0 ? token : column / 2) - 128; });
}

TEST_P(Kernels, Int8IsExactAtTheWidestInput) {
  const auto extreme = [](int row, int /*column*/) { return row % 2 == 0 ? 127 : -128; };
  expect_exact(2, kMaxInt8Columns, extreme, extreme);
}

TEST_P(Kernels, EveryFiniteFloat8CodeWidens) {
  for (int first = 0; first < 256; first += kTileColumns) {
    uint8_t codes[kTileColumns];
    std::iota(codes, codes + kTileColumns, first);
    const auto* stored = reinterpret_cast<const std::byte*>(codes);
    float out[kTileColumns];
    vectors_.multiply({.left = &kFloat8WideningFactor,
                       .rows = 1,
                       .right = stored,
                       .right_dtype = DType::kFloat8,
                       .depth = 1,
                       .upcoming = stored,
                       .out = out});
    for (int i = 0; i < kTileColumns; ++i) {
      if (codes[i] % 128 == 127) continue;
      EXPECT_EQ(out[i], from_float8(codes[i])) << first + i;
    }
  }
}

TEST_P(Kernels, Float16RoundsAndSaturatesLikeTheScalarCode) {
  for (const float deviation : {1e-6F, 1.0F, 1e5F}) {
    const Values values = normal_values(256, 1, deviation);
    std::vector<uint16_t> halves(values.size());
    vectors_.to_float16(values, halves.data());
    for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(halves[i], to_float16(values[i]));
  }
}

TEST_P(Kernels, ExpIsAccurateOverItsRange) {
  Values in(1001);
  for (size_t i = 0; i < in.size(); ++i) in[i] = -0.0599F * static_cast<float>(i);
  Values out(in.size());
  vectors_.exp_sum(in, 0, 1, out.data());
  for (size_t i = 0; i < in.size(); ++i) ASSERT_NEAR(out[i] / std::exp(double{in[i]}), 1, 2.4e-7);
}

TEST_P(Kernels, QuantizeMarksValuesThatAreNotFinite) {
  int8_t codes[64];
  for (const float bad : {NAN, -NAN, INFINITY}) {
    for (int place = 0; place < 64; place += 7) {
      Values values = normal_values(64, place);
      values[place] = bad;
      EXPECT_TRUE(std::isnan(vectors_.quantize(values, codes).scale));
      EXPECT_FALSE(vectors_.all_finite(std::span(values).first(place + 1)));
      EXPECT_TRUE(vectors_.all_finite(std::span(values).first(place)));
    }
  }
  EXPECT_EQ(vectors_.quantize(Values(64), codes).scale, 0);
}

OCTAVO_FOR_EACH_ISA(Kernels);

}  // namespace
}  // namespace octavo::cpu
