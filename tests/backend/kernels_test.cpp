#include <algorithm>
#include <functional>
#include <numeric>

#include "backend/conformance.h"
#include "backend/cpu/kernels/int8_kernel.h"
#include "backend/cpu/kernels/vector_kernels.h"
#include "backend/tested_isas.h"
#include "base/random.h"

namespace octavo::cpu {
namespace {

// Gives the entry of a matrix at a row and a column.
using Entries = std::function<int(int, int)>;

class Kernels : public testing::TestWithParam<Isa> {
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

    std::vector<uint8_t> marks(mark_bytes(columns));
    if (kernel.mark != nullptr) kernel.mark(group.data(), columns, marks.data());

    const int stride = token_bytes(columns);
    std::vector<int8_t> codes(round_up(tokens, kTileTokens) * stride);
    std::vector<Spill> spills(tokens * max_spills(columns));
    std::vector<Int8Token> prepared(tokens);
    std::vector<int32_t> wanted;
    for (int token = 0; token < tokens; ++token) {
      int8_t* own = &codes[token * stride];
      for (int column = 0; column < columns; ++column) own[column] = code(token, column);
      for (int row = 0; row < kGroupRows; ++row) {
        wanted.push_back(std::inner_product(own, own + columns, &weights[row * columns], 0));
      }
      prepared[token] = {.codes = own,
                         .spills = &spills[token * max_spills(columns)],
                         .code_sum = std::accumulate(own, own + columns, 0)};
      if (kernel.prepare != nullptr) kernel.prepare(prepared[token], columns);
    }

    std::vector<int32_t> sums(round_up(tokens, kTileTokens) * kGroupRows);
    const auto tile_of = [&](int first, int count) {
      return Int8Tile{.group = group.data(),
                      .marks = marks.data(),
                      .upcoming = group.data(),
                      .columns = columns,
                      .tokens = &prepared[first],
                      .token_count = count,
                      .code_stride = stride,
                      .sums = &sums[first * kGroupRows]};
    };
    kernel.multiply(tile_of(0, tokens));
    sums.resize(wanted.size());
    ASSERT_EQ(sums, wanted);

    for (int each = 1; each <= kernel.stream_tokens; ++each) {
      std::ranges::fill(sums, -1);
      std::vector<Int8Tile> tiles;
      for (int first = 0; first < tokens; first += each) {
        tiles.push_back(tile_of(first, std::min(each, tokens - first)));
        if (tiles.size() < kStreams && first + each < tokens) continue;
        kernel.multiply_streams(tiles);
        tiles.clear();
      }
      ASSERT_EQ(sums, wanted);
    }
  }

  static Entries random_entries(int seed) {
    return [seed](int row, int column) {
      return static_cast<int>(random_bits(seed * 1000 + row, column) % 256) - 128;
    };
  }

  const VectorKernels& vectors_ = vector_kernels(GetParam());
};

TEST_P(Kernels, Int8IsExactForEveryRunOfTokens) {
  expect_exact(71, 128, random_entries(0), random_entries(100));
  for (int tokens = 1; tokens <= 35; ++tokens) {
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

// A sum of neighbouring products is largest when the weights are a multiple of the codes. Each
// size of code meets each size of weight, in signs that leave every pair of codes unsaturated.
TEST_P(Kernels, Int8IsExactForAlignedWeightsAndCodesOfEverySize) {
  const auto signed_by = [](int size, int column) { return column % 2 == 0 ? size : -size; };
  for (const int sign : {1, -1}) {
    expect_exact(
        128, 128 * kBlockColumns,
        [&](int /*row*/, int column) { return sign * signed_by(column / kBlockColumns, column); },
        [&](int token, int column) { return signed_by(token, column); });
  }
}

// One long row among short ones must be noticed in every place of both panels.
TEST_P(Kernels, Int8IsExactWithOneLongRowInEachBlock) {
  const auto weight = [](int row, int column) {
    const int block = column / kBlockColumns;
    return row == block / 2 && column / 2 % 2 == block % 2 ? 127 : 1;
  };
  expect_exact(2, 2 * kGroupRows * kBlockColumns, weight,
               [](int token, int) { return 54 - token; });
}

TEST_P(Kernels, Int8IsExactAtTheWidestInput) {
  const auto extreme = [](int row, int /*column*/) { return row % 2 == 0 ? 127 : -128; };
  expect_exact(5, kMaxInt8Columns, extreme, extreme);
}

TEST_P(Kernels, AKernelWithOneWrongSumIsPassedOver) {
  Int8Kernel wrong = kInt8Generic;
  wrong.multiply = [](const Int8Tile& tile) {
    kInt8Generic.multiply(tile);
    ++tile.sums[tile.token_count * kGroupRows - 1];
  };
  EXPECT_FALSE(passes_trial(wrong));
  EXPECT_TRUE(passes_trial(kInt8Generic));
  wrong = kInt8Generic;
  wrong.multiply_codes = [](const CodeTile& tile) {
    vector_kernels(Isa::kGeneric).multiply_codes(tile);
    tile.out[tile.rows * tile.out_stride - 1] *= 2;
  };
  EXPECT_FALSE(passes_trial(wrong));
#if defined(__x86_64__)
  EXPECT_EQ(&int8_kernel(GetParam()) == &kInt8Amx, GetParam() == Isa::kAmx);
#elif defined(__aarch64__)
  EXPECT_EQ(&int8_kernel(GetParam()) == &kInt8I8mm, GetParam() == Isa::kI8mm);
#endif
}

TEST_P(Kernels, WideCodesAddUpExactlyAtTheLargestHead) {
  constexpr int kRows = 35;
  const auto own = int8_kernel(GetParam()).multiply_codes;
  const auto multiply_codes = own != nullptr ? own : vectors_.multiply_codes;
  for (const int depth : {32, 64, 96, 512, 544, kMaxHeadDim}) {
    // Row 0 and column 0 are as large as can be.
    const Entries random = random_entries(depth);
    const auto right = [&](int i, int c) { return c == 0 ? -127 : std::max(-127, random(i, c)); };
    std::vector<int8_t> codes(depth * kTileColumns);
    for (int i = 0; i < depth; ++i) {
      for (int c = 0; c < kTileColumns; ++c)
        codes[(i / 2 * kTileColumns + c) * 2 + i % 2] = right(i, c);
    }
    std::vector<int16_t> left(kRows * depth);
    float scales[kRows];
    for (int row = 0; row < kRows; ++row) {
      const Values values = row == 0 ? Values(depth, 3) : normal_values(depth, row);
      scales[row] = vectors_.quantize_wide(values, &left[row * depth]);
      for (int i = 0; i < depth; ++i)
        ASSERT_NEAR(left[row * depth + i] * scales[row], values[i], 2e-4);
    }

    std::vector<const int8_t*> pieces;
    for (int i = 0; i < depth; i += 32) pieces.push_back(&codes[i * kTileColumns]);
    const auto* bytes = reinterpret_cast<const std::byte*>(codes.data());
    float out[kRows][kTileColumns];
    multiply_codes({left.data(),
                    depth,
                    scales,
                    kRows,
                    pieces,
                    32,
                    out[0],
                    kTileColumns,
                    {bytes, bytes, bytes, bytes}});
    for (int at = 0; at < kRows * kTileColumns; ++at) {
      const auto [row, c] = std::div(at, kTileColumns);
      int64_t sum = 0;
      for (int i = 0; i < depth; ++i) sum += left[row * depth + i] * right(i, c);
      ASSERT_EQ(out[row][c], static_cast<float>(sum) * scales[row]) << depth << ", " << at;
    }
  }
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

INSTANTIATE_TEST_SUITE_P(, Kernels, testing::ValuesIn(tested_isas()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace octavo::cpu
