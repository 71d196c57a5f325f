#include <numeric>

#include "backend/conformance.h"
#include "base/arithmetic.h"
#include "ops/int4_weights.h"

namespace octavo {
namespace {

constexpr Numerics kInt4 = {.mode = Numerics::Mode::kInt8Everywhere, .int4_experts = true};

struct Groups {
  int columns;
  int size;
  bool scattered = false;
};

QuantizedTensor stored_codes(int rows, const Groups& groups, int seed) {
  std::mt19937 random(seed);
  QuantizedTensor tensor = random_matrix(rows, groups.columns, seed);
  tensor.dtype = DType::kInt4;
  tensor.block_rows = 1;
  tensor.block_columns = groups.size;
  tensor.scales = normal_values(rows * tensor.scales_per_row(), seed, 0.02F);
  for (size_t i = 0; i < tensor.scales.size(); ++i) tensor.zero_points.push_back(random() % 16);
  if (!groups.scattered) return tensor;
  std::vector<int32_t> places(groups.columns);
  for (int column = 0; column < groups.columns; ++column) places[column] = column / groups.size;
  std::ranges::shuffle(places, std::mt19937(0));
  tensor.column_groups = std::make_shared<const std::vector<int32_t>>(places);
  return tensor;
}

std::vector<LinearSpec> each_form() {
  std::vector<LinearSpec> specs = {
      {.parts = {random_matrix(70, 200, 1), random_matrix(70, 200, 2)}, .is_routed = true}};
  for (const Groups& groups : {Groups{200, 32}, {200, 200}, {200, 128, true}, {160, 96}}) {
    specs.push_back({.parts = {stored_codes(70, groups, 1), stored_codes(70, groups, 2)}});
  }
  for (LinearSpec& spec : specs) {
    spec.part_scales = {0.5F, 3};
    spec.bias = normal_values(140, 3);
    spec.input_norm = RmsNorm{normal_values(spec.inputs(), 4), 1e-5F};
  }
  specs[1].gate = Activation::kSilu;
  return specs;
}

Values multiply(Backend& backend, const LinearSpec& spec, std::span<const float> input,
                const std::vector<int>& first_rows = {}) {
  const auto weights = backend.store_linear(spec);
  const int rows = static_cast<int>(input.size()) / spec.inputs();
  const auto out = backend.make_activations(rows, spec.outputs());
  begin_step(backend, rows, first_rows);
  backend.linear(*upload(backend, input, spec.inputs()), *weights, *out, Epilogue::kStore);
  return download(backend, *out, rows * spec.outputs());
}

using Int4 = BackendTest;

TEST_P(Int4, MatchesTheReferenceAndKeepsItsBitsInAnyBatch) {
  for (const LinearSpec& spec : each_form()) {
    ASSERT_EQ(kInt4.weight_dtype(spec), DType::kInt4);
    const Values input = normal_values(67 * spec.inputs(), 6);
    const Values all = multiply(*make_backend(kInt4, 3), spec, input, {1, 60});
    // A value on the edge between two int8 codes may round either way.
    EXPECT_LT(relative_error(all, multiply(*make_ref_backend(kInt4), spec, input, {1, 60})), 5e-3);
    for (const int rows : {2, 3, 5}) {
      const auto some = std::span(input).first(rows * spec.inputs());
      EXPECT_TRUE(same_bits(multiply(*make_backend(kInt4, 1), spec, some, {1}),
                            std::span(all).first(rows * spec.outputs())));
    }
  }
}

TEST_P(Int4, KeepsStoredValuesExactlyAndSparesFirstRows) {
  for (const LinearSpec& spec : each_form()) {
    if (spec.is_routed) continue;
    const Values input = normal_values(spec.inputs(), 6);
    EXPECT_LT(relative_error(multiply(*make_backend(kInt4), spec, input, {0}),
                             multiply(*make_ref_backend({}), spec, input)),
              3e-4);
  }
}

TEST_P(Int4, TheLargestSumsDoNotOverflow) {
  // Rotated, these are blocks of one value: the table's ends, with the largest offsets.
  Values weights(2 * 64);
  weights[0] = 1;
  weights[64] = -1;
  const LinearSpec spec = {.parts = {matrix_of(weights, 64)}, .is_routed = true};
  Values input(2 * 64);
  input[0] = 1;
  input[64] = -1;
  EXPECT_LT(relative_error(multiply(*make_backend(kInt4), spec, input), {1, -1, -1, 1}), 0.02);
}

TEST_P(Int4, ANanStaysInItsOwnRow) {
  const LinearSpec spec = each_form().back();
  Values input = normal_values(2 * spec.inputs(), 6);
  input[7] = std::nanf("");
  const Values out = multiply(*make_backend(kInt4), spec, input);
  for (int i = 0; i < std::ssize(out); ++i) EXPECT_EQ(std::isnan(out[i]), i < spec.outputs());
}

OCTAVO_FOR_EACH_BACKEND(Int4);

// The best 16 fixed levels leave 0.0095 of a normal distribution, and llama.cpp's IQ4_XS, of the
// same size, 0.0057.
TEST(Int4Rounding, LeavesLittleOfNormalWeights) {
  constexpr Int4Format kFormat = {true, 2048, kInt4BlockColumns};
  Int4Row row;
  row.reserve(kFormat.columns);
  double squares = 0;
  for (int seed = 0; seed < 20; ++seed) {
    const float deviation = std::pow(10.0F, static_cast<float>(seed - 10));
    const Values values = normal_values(kFormat.columns, seed, deviation);
    row.round(values);
    for (int i = 0; i < kFormat.columns; ++i) {
      squares += std::pow((row.scale * row.weight(kFormat, i) - values[i]) / deviation, 2);
    }
  }
  EXPECT_LT(squares / 20 / kFormat.columns, 0.0054);
}

TEST(Int4Format, GroupsThatTheKernelsCannotTakeRunInInt8) {
  const QuantizedTensor scattered = stored_codes(4, {128, 32, true}, 1);
  for (const LinearSpec& spec : {LinearSpec{.parts = {stored_codes(4, {128, 16}, 1)}},
                                 LinearSpec{.parts = {stored_codes(4, {128, 32}, 1), scattered}},
                                 LinearSpec{.parts = {scattered.slice({0, 4}, {0, 64})}}}) {
    EXPECT_EQ(kInt4.weight_dtype(spec), DType::kInt8);
  }
}

}  // namespace
}  // namespace octavo
