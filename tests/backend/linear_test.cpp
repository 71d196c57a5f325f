#include <algorithm>
#include <numeric>

#include "backend/conformance.h"
#include "support/input_error.h"

namespace octavo {
namespace {

constexpr Numerics kInt8 = {.mode = Numerics::Mode::kInt8Everywhere};
constexpr Numerics kFloat32 = {};
constexpr Numerics kAllNumerics[] = {kInt8,
                                     kFloat32,
                                     {.narrow_float32_to = DType::kBFloat16},
                                     {.narrow_float32_to = DType::kFloat16}};

LinearSpec fused_spec(int rows, int columns, Activation gate) {
  return {.parts = {random_matrix(rows, columns, 1), random_matrix(rows, columns, 2)},
          .bias = normal_values(2 * rows, 3),
          .input_norm = RmsNorm{normal_values(columns, 4), 1e-5F},
          .gate = gate};
}

Values apply(Backend& backend, const LinearSpec& spec, std::span<const float> input,
             Epilogue epilogue = Epilogue::kStore) {
  const auto weights = backend.store_linear(spec);
  const size_t count = input.size() / spec.inputs() * spec.outputs();
  const auto out = upload(backend, normal_values(count, 5), spec.outputs());
  backend.linear(*upload(backend, input, spec.inputs()), *weights, *out, epilogue);
  return download(backend, *out, count);
}

using Linear = BackendTest;

TEST_P(Linear, MatchesTheReference) {
  for (const Numerics& numerics : kAllNumerics) {
    for (const auto& [tokens, rows, columns] :
         {std::tuple{1, 37, 200}, {14, 16, 64}, {131, 9, 7}}) {
      for (const Activation gate : {Activation::kNone, Activation::kSilu, Activation::kGelu}) {
        const LinearSpec spec = fused_spec(rows, columns, gate);
        const Epilogue epilogue =
            gate != Activation::kNone ? Epilogue::kStore : Epilogue::kAddResidual;
        const Values input = normal_values(tokens * columns, 6, 3);
        // A value on the edge between two int8 codes may round either way.
        EXPECT_LT(relative_error(apply(*make_backend(numerics), spec, input, epilogue),
                                 apply(*make_ref_backend(numerics), spec, input, epilogue)),
                  numerics.mode == kInt8.mode ? 5e-3 : 2e-5)
            << tokens << " tokens, " << name_of(numerics.weight_dtype(spec));
      }
    }
  }
}

TEST_P(Linear, ATokenGetsTheSameBitsAloneAndInABatch) {
  constexpr int kColumns = 150;
  const LinearSpec spec = fused_spec(20, kColumns, Activation::kSilu);
  const Values input = normal_values(139 * kColumns, 6);
  for (const Numerics& numerics : kAllNumerics) {
    const Values together = apply(*make_backend(numerics, 3), spec, input);
    for (const int token : {0, 5, 71, 138}) {
      const auto own_input = std::span(input).subspan(token * kColumns, kColumns);
      EXPECT_TRUE(same_bits(apply(*make_backend(numerics, 1), spec, own_input),
                            std::span(together).subspan(token * 20, 20)));
    }
  }
}

TEST_P(Linear, OneTokenReachesEveryRowOnAnyNumberOfThreads) {
  const Values input = normal_values(2 * 64, 6);
  for (const int rows : {40, 112, 230}) {
    const LinearSpec spec = fused_spec(rows, 64, Activation::kNone);
    const Values two = apply(*make_backend(kInt8), spec, input);
    for (const int threads : {1, 2, 3, 5}) {
      EXPECT_TRUE(same_bits(apply(*make_backend(kInt8, threads), spec, std::span(input).first(64)),
                            std::span(two).first(2 * rows)));
    }
  }
}

TEST_P(Linear, Int8CopesWithAnOutlierChannel) {
  constexpr int kColumns = 256;
  Values weights = normal_values(64 * kColumns, 1);
  Values input = normal_values(8 * kColumns, 2);
  for (int row = 0; row < 64; ++row) weights[row * kColumns + 17] = 0;
  for (int token = 0; token < 8; ++token) input[token * kColumns + 17] = 50;
  const LinearSpec spec = {.parts = {matrix_of(weights, kColumns)}};
  // Unrotated, a step of 50 / 127 would give errors of 0.11 on average, and 0.35 at worst.
  EXPECT_LT(relative_error(apply(*make_backend(kInt8), spec, input),
                           apply(*make_ref_backend(kFloat32), spec, input)),
            0.12);
}

TEST_P(Linear, FirstRowsAreNotRoundedAndKeepTheirBitsInABatch) {
  for (const auto& [tokens, columns] : {std::pair{3, 2304}, {139, 150}}) {
    const std::vector<int> first_rows = {0, tokens - 1};
    const Values input = normal_values(tokens * columns, 6);
    for (const Activation gate : {Activation::kNone, Activation::kSilu, Activation::kGelu}) {
      const LinearSpec spec = fused_spec(37, columns, gate);
      const Epilogue epilogue =
          gate != Activation::kNone ? Epilogue::kStore : Epilogue::kAddResidual;
      const auto run = [&](const std::unique_ptr<Backend>& backend, int rows,
                           const std::vector<int>& firsts) {
        begin_step(*backend, rows, firsts);
        return apply(*backend, spec, std::span(input).first(rows * columns), epilogue);
      };
      const auto row_of = [&](const Values& values, int row) {
        const auto own = std::span(values).subspan(row * spec.outputs(), spec.outputs());
        return Values(own.begin(), own.end());
      };
      const Values got = run(make_backend(kInt8), tokens, first_rows);
      const Values rounded = run(make_backend(kInt8), tokens, {});
      const Values wanted = run(make_ref_backend(kInt8), tokens, first_rows);
      for (const int row : first_rows) {
        EXPECT_LT(relative_error(row_of(got, row), row_of(wanted, row)), 5e-4);
        EXPECT_GT(relative_error(row_of(rounded, row), row_of(wanted, row)), 5e-3);
      }
      EXPECT_TRUE(same_bits(row_of(got, 1), row_of(rounded, 1)));
      EXPECT_TRUE(same_bits(row_of(got, 0), run(make_backend(kInt8, 1), 1, {0})));
    }
  }
}

TEST_P(Linear, EachPartTakesItsScaleBeforeTheBias) {
  constexpr int kColumns = 70;
  constexpr int kTokens = 9;
  const Values input = normal_values(kTokens * kColumns, 3);
  for (const Numerics& numerics : {Numerics(), kInt8}) {
    LinearSpec spec = {.parts = {random_matrix(37, kColumns, 1), random_matrix(40, kColumns, 2)}};
    const auto backend = make_backend(numerics);
    const Values plain = apply(*backend, spec, input);
    spec.part_scales = {0.25F, 2};
    spec.bias = normal_values(spec.rows(), 4);
    const Values got = apply(*backend, spec, input);
    ASSERT_EQ(got.size(), kTokens * spec.rows());
    for (size_t i = 0; i < got.size(); ++i) {
      const size_t row = i % spec.rows();
      ASSERT_EQ(got[i], plain[i] * spec.part_scales[row < 37 ? 0 : 1] + spec.bias[row]) << i;
    }
  }
}

TEST_P(Linear, RoundingErrorsCancelInColumnsWithAPeak) {
  constexpr int kColumns = 200;
  constexpr int kRows = 300;
  const std::vector<int> peaks = {17, 40, 199};
  Values weights = normal_values(kRows * kColumns, 1);
  for (const int column : peaks) weights[column * kColumns + column] = 30;
  const LinearSpec spec = {.parts = {matrix_of(weights, kColumns)}};
  // Each row of the input picks one column, and is not rounded.
  Values input(kColumns * kColumns);
  std::vector<int> all_rows(kColumns);
  for (int i = 0; i < kColumns; ++i) input[i * kColumns + i] = 1;
  std::iota(all_rows.begin(), all_rows.end(), 0);
  const auto backend = make_backend(kInt8);
  begin_step(*backend, kColumns, all_rows);
  const Values got = apply(*backend, spec, input);

  const auto squared_error = [&](int column) {
    double sum = 0;
    for (int row = 0; row < kRows; ++row) {
      sum += std::pow(got[column * kRows + row] - weights[row * kColumns + column], 2);
    }
    return sum;
  };
  // Column 100 is in a block without a peak, and 18 in one with two.
  for (const int column : peaks)
    EXPECT_LT(16 * squared_error(column), squared_error(100)) << column;
  EXPECT_LT(squared_error(18), 1.5 * squared_error(100));
}

TEST_P(Linear, AnInt8HeadGivesItsLargestLogitsExactly) {
  const LinearSpec spec = {.parts = {random_matrix(500, 96, 1)},
                           .input_norm = RmsNorm{normal_values(96, 2), 1e-5F},
                           .role = LinearSpec::Role::kHead};
  const Values input = normal_values(96, 3);
  Values got = apply(*make_backend(kInt8), spec, input);
  Values exact = apply(*make_ref_backend(kFloat32), spec, input);
  EXPECT_GT(relative_error(got, exact), 1e-3);
  for (Values* logits : {&got, &exact}) {
    std::ranges::sort(*logits, std::greater());
    logits->resize(kMaxTopLogprobs);
  }
  EXPECT_LT(relative_error(got, exact), 1e-5);
}

TEST_P(Linear, ANanStaysInItsOwnRow) {
  const LinearSpec spec = {.parts = {random_matrix(10, 70, 1)}};
  Values input = normal_values(3 * 70, 2);
  input[70 + 69] = NAN;
  for (const Numerics& numerics : kAllNumerics) {
    const Values out = apply(*make_backend(numerics), spec, input);
    for (size_t i = 0; i < out.size(); ++i) ASSERT_EQ(std::isnan(out[i]), i / 10 == 1);
  }
}

TEST_P(Linear, RefusesWeightsThatAreNotFinite) {
  Values weights = normal_values(40 * 10, 1);
  weights.back() = INFINITY;
  const LinearSpec spec = {.parts = {matrix_of(weights, 10)}};
  EXPECT_TRUE(input_error_of([&] {
                make_backend(kInt8)->store_linear(spec);
              }).starts_with("the test's matrix holds a NaN or an infinity"));
}

constexpr Numerics kCheckpoint = {.mode = Numerics::Mode::kCheckpoint};

// An identity matrix, which shows the input as the product sees it.
LinearSpec rounding_spec(int columns, const InputRounding& rounding) {
  Values identity(columns * columns);
  for (int i = 0; i < columns; ++i) identity[i * columns + i] = 1;
  LinearSpec spec = {.parts = {matrix_of(identity, columns)}};
  spec.parts.front().input_rounding = rounding;
  return spec;
}

TEST_P(Linear, CheckpointNumericsRoundEachTokenAsTheReferenceDoes) {
  constexpr int kColumns = 45;
  Values input = normal_values(9 * kColumns, 1);
  for (size_t i = 0; i < input.size(); ++i) input[i] = std::ldexp(input[i], 3 - i % 23);
  std::fill_n(input.begin(), 20, 0);
  for (const DType dtype : {DType::kFloat8, DType::kInt8}) {
    for (const InputRounding& rounding :
         {InputRounding{dtype}, {dtype, 0.01F}, {dtype, std::nullopt, 16}}) {
      const LinearSpec spec = rounding_spec(kColumns, rounding);
      const Values got = apply(*make_backend(kCheckpoint), spec, input);
      EXPECT_EQ(got, apply(*make_ref_backend(kCheckpoint), spec, input));
      EXPECT_NE(got, input);
      EXPECT_EQ(apply(*make_backend(kFloat32), spec, input), input);
      EXPECT_TRUE(
          same_bits(apply(*make_backend(kCheckpoint, 1), spec, std::span(input).last(kColumns)),
                    std::span(got).last(kColumns)));
      for (const float broken : {NAN, INFINITY}) {
        EXPECT_TRUE(
            std::isnan(apply(*make_backend(kCheckpoint), spec, Values(kColumns, broken))[0]));
      }
    }
  }
}

TEST_P(Linear, CheckpointNumericsRoundTiesToEvenAndSaturate) {
  const auto seen = [&](const InputRounding& rounding, const Values& input) {
    return apply(*make_backend(kCheckpoint), rounding_spec(5, rounding), input);
  };
  EXPECT_EQ(seen({DType::kInt8}, {127.5F, -127.5F, 0.5F, 1.5F, -2.5F}),
            (Values{127, -128, 0, 2, -2}));
  EXPECT_EQ(seen({DType::kFloat8, 1}, {1000, -17, 19, 0x1p-10F, 0x3p-10F}),
            (Values{448, -16, 20, 0, 0x1p-8F}));
}

TEST_P(Linear, FusedLayersShareTheirLargestInputScale) {
  LinearSpec spec = rounding_spec(1, {DType::kInt8, 1});
  spec.parts.push_back(rounding_spec(1, {DType::kInt8, 4}).parts.front());
  EXPECT_EQ(apply(*make_backend(kCheckpoint), spec, Values{5}), (Values{4, 4}));
  spec.parts.back().input_rounding.reset();
  EXPECT_NE(input_error_of([&] { make_backend(kCheckpoint)->store_linear(spec); }).find("fused"),
            std::string::npos);
}

TEST_P(Linear, WideInputsMatchTheReferenceAloneAndInABatch) {
  constexpr int kColumns = 2304;
  const LinearSpec spec = fused_spec(5, kColumns, Activation::kNone);
  const Values input = normal_values(18 * kColumns, 6);
  const auto last = std::span(input).last(kColumns);
  for (const Numerics& numerics : kAllNumerics) {
    const Values alone = apply(*make_backend(numerics), spec, last);
    EXPECT_LT(relative_error(alone, apply(*make_ref_backend(numerics), spec, last)),
              numerics.mode == kInt8.mode ? 5e-3 : 2e-5);
    const Values together = apply(*make_backend(numerics), spec, input);
    EXPECT_TRUE(same_bits(alone, std::span(together).last(alone.size())));
  }
}

OCTAVO_FOR_EACH_BACKEND(Linear);

}  // namespace
}  // namespace octavo
