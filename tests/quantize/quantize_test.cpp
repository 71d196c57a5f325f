#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "base/random.h"
#include "checkpoint/safetensors.h"
#include "engine/tiny_model.h"
#include "quantize/quantize_job.h"
#include "quantize/rounding/rounding.h"
#include "support/temp_folder.h"

namespace octavo {
namespace {

// No size is a multiple of a panel.
constexpr int kRows = 37;
constexpr int kColumns = 75;

float noise(uint64_t seed, uint64_t index) {
  return static_cast<float>(2 * random_fraction(seed, index) - 1);
}

// Magnitudes span the whole of FP8's range, its subnormal values included.
QuantizedTensor random_weights(uint64_t seed, float peak = 1) {
  std::vector<float> values(kRows * kColumns);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = peak * noise(seed, i) * (i % 7 == 0 ? std::exp2(-10 + 10 * noise(seed + 1, i)) : 1);
  }
  const auto bytes = std::as_bytes(std::span(values));
  const auto buffer = std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {.rows = kRows, .columns = kColumns, .values = *buffer, .buffer = buffer};
}

// Every channel follows one of five shared signals, and channel 3 is dead.
FloatMatrix correlated_inputs(uint64_t seed, int tokens, int channels = kColumns) {
  FloatMatrix inputs = {.columns = channels};
  for (int token = 0; token < tokens; ++token) {
    for (int i = 0; i < channels; ++i) {
      const float own = noise(seed + 1, inputs.values.size());
      inputs.values.push_back(i == 3 ? 0 : noise(seed, token * 5 + i % 5) + 0.2F * own);
    }
  }
  return inputs;
}

double output_error(const QuantizedTensor& exact, const QuantizedTensor& rounded,
                    const FloatMatrix& inputs) {
  double sum = 0;
  std::vector<float> errors(kColumns);
  std::vector<float> values(kColumns);
  for (int row = 0; row < kRows; ++row) {
    exact.dequantize_row(row, errors);
    rounded.dequantize_row(row, values);
    for (int i = 0; i < kColumns; ++i) errors[i] -= values[i];
    for (int token = 0; token < inputs.rows(); ++token) {
      sum +=
          std::pow(std::inner_product(errors.begin(), errors.end(), &inputs.row(token)[0], 0.0), 2);
    }
  }
  return sum;
}

class Rounding : public testing::TestWithParam<LayerScheme> {
 protected:
  Workers workers{2};
  CheckpointFormat format = {.scheme = GetParam()};
};

TEST_P(Rounding, PlainCodesAreTheNearestAndNothingIsClipped) {
  const QuantizedTensor exact = random_weights(1);
  const QuantizedTensor rounded =
      round_site(workers, std::vector{FoldedMatrix(exact)}, format, nullptr).front();
  const int across = (kColumns - 1) / rounded.block_columns + 1;
  std::vector<float> values(kColumns);
  std::vector<float> codes(kColumns);
  for (int row = 0; row < kRows; ++row) {
    exact.dequantize_row(row, values);
    widen_to_float(rounded.dtype, rounded.row_bytes(row), codes);
    for (int i = 0; i < kColumns; ++i) {
      const float scale =
          rounded.scales[row / rounded.block_rows * across + i / rounded.block_columns];
      const float quotient = values[i] / scale;
      const bool int8 = rounded.dtype == DType::kInt8;
      ASSERT_EQ(scale, round_to(DType::kBFloat16, scale));
      ASSERT_LE(std::abs(quotient), int8 ? 127 : kFloat8Max);
      ASSERT_EQ(codes[i], int8 ? std::rint(quotient) : from_float8(to_float8(quotient)));
    }
  }
}

TEST_P(Rounding, FeedbackMoreThanHalvesTheErrorOnUnseenInputs) {
  InputStatistics statistics(kColumns);
  statistics.add_products(workers, correlated_inputs(10, 500));
  const FloatMatrix unseen = correlated_inputs(20, 40);
  const QuantizedTensor exact = random_weights(2);
  const std::vector parts = {FoldedMatrix(exact)};
  EXPECT_LT(output_error(exact, round_site(workers, parts, format, &statistics).front(), unseen),
            output_error(exact, round_site(workers, parts, format, nullptr).front(), unseen) / 2);
}

TEST_P(Rounding, ZeroWeightsAndUnusedInputsGiveZerosAndUsableScales) {
  const InputStatistics nothing_seen(kColumns);
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16, DType::kFloat32}) {
    format.float_dtype = dtype;
    const std::vector parts = {FoldedMatrix(random_weights(3, 0))};
    const QuantizedTensor rounded = round_site(workers, parts, format, &nothing_seen).front();
    EXPECT_THAT(rounded.scales, testing::Each(testing::Gt(0)));
    EXPECT_EQ(output_error(random_weights(3, 0), rounded, correlated_inputs(1, 2)), 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Schemes, Rounding,
                         testing::Values(LayerScheme{.dtype = DType::kInt8, .per_channel = true},
                                         LayerScheme{}, LayerScheme{.per_channel = true},
                                         LayerScheme{.block = BlockSize{16, 32}}));

TEST(Statistics, WideInputsAreCutIntoBlocksThatHoldTheirProducts) {
  constexpr int kChannels = 1100;
  Workers workers(3);
  const FloatMatrix inputs = correlated_inputs(4, 170, kChannels);
  InputStatistics statistics(kChannels);
  statistics.add_products(workers, inputs);
  ASSERT_EQ(statistics.gram.size(), 2);
  ASSERT_EQ(statistics.energies().size(), kChannels);
  for (const GramBlock& block : statistics.gram) {
    for (int trial = 0; trial < 300; ++trial) {
      const int i = block.channels() - 1 - trial;
      const auto j = static_cast<int>(random_bits(5, trial) % block.channels());
      double sum = 0;
      for (int token = 0; token < inputs.rows(); ++token) {
        const auto values = inputs.row(token).subspan(block.first_channel());
        sum += values[i] * values[j];
      }
      ASSERT_NEAR(block.at(i, j), sum, 1e-3);
    }
  }
}

class Job : public testing::TestWithParam<std::tuple<Scheme, bool>> {
 protected:
  QuantizeJob prepare(const char* output, int threads) const {
    const auto [scheme, hybrid] = GetParam();
    folder.write("model/config.json", fmt::format(R"({{
      {}, "vocab_size": 300, "hidden_size": 72, "intermediate_size": 136,
      "num_attention_heads": 6, "num_key_value_heads": 3, "head_dim": 40,
      "max_position_embeddings": 64, "torch_dtype": "float16"}})",
                                                  hybrid ? kTinyHybrid : kTinyDense));
    return prepare_job(
        {{.model = folder.path() / "model", .load_format = LoadFormat::kDummy},
         {},
         {.threads = threads}},
        {.output = folder.path() / output, .scheme = scheme, .samples = 4, .sample_tokens = 40});
  }

  TempFolder folder;
  std::atomic<bool> stop = false;
};

TEST_P(Job, ThreadsLeaveEveryByteAlone) {
  const QuantizeReport report = run_job(prepare("one", 1), stop);
  run_job(prepare("three", 3), stop);
  EXPECT_GT(report.checkpoint_numerics.divergence->kl, 0);
  // Random routers magnify any error, so a hybrid's loss is held to Transformers' elsewhere.
  if (!std::get<bool>(GetParam())) {
    EXPECT_LT(report.octavo_numerics.divergence->kl, 0.01);
  }
  for (const char* file : {"model.safetensors", "config.json", "README.md"}) {
    EXPECT_TRUE(MappedFile(folder.path() / "one" / file).text() ==
                MappedFile(folder.path() / "three" / file).text())
        << file;
  }
}

INSTANTIATE_TEST_SUITE_P(Schemes, Job,
                         testing::Combine(testing::Values(Scheme::kInt8, Scheme::kFp8Kv,
                                                          Scheme::kFp8Block),
                                          testing::Bool()));

}  // namespace
}  // namespace octavo
