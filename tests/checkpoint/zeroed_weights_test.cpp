#include "checkpoint/zeroed_weights.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "safetensors_writer.h"
#include "support/input_error.h"
#include "support/temp_folder.h"

namespace octavo {
namespace {

using testing::HasSubstr;

class ZeroedWeights : public testing::Test {
 protected:
  static constexpr size_t kRowBytes = 512;

  ZeroedWeights() {
    add("model.embed_tokens.weight", 200);
    for (const char* part : {"down", "gate", "up", "k", "o", "q", "v"}) {
      add(fmt::format("model.layers.0.{}_proj.weight", part), 40);
    }
    add("model.norm.weight", 1).shape = {kRowBytes};
  }

  TestTensor& add(const std::string& name, uint64_t rows) {
    std::string bytes(rows * kRowBytes, 0);
    for (char& byte : bytes) byte = static_cast<char>(random());
    return tensors.emplace_back(TestTensor{name, "I8", {rows, kRowBytes}, bytes});
  }

  static void zero_rows(TestTensor& tensor, size_t first, size_t count) {
    std::fill_n(&tensor.bytes[first * kRowBytes], count * kRowBytes, 0);
  }

  void check(const std::string& bytes) {
    const auto zeroed =
        find_zeroed_weights(read_safetensors(folder.write("model.safetensors", bytes)));
    for (const auto& [name, message] : zeroed) {
      const bool is_output = name.ends_with("down_proj.weight") || name.ends_with("o_proj.weight");
      if (!is_output) throw InputError(message);
    }
  }

  std::mt19937 random{1};
  std::vector<TestTensor> tensors;
  TempFolder folder;
};

TEST_F(ZeroedWeights, ATailOfATenthOrMoreIsRefusedWhereverItStarts) {
  const std::string whole = safetensors_bytes(tensors);
  for (int trial = 0; trial < 100; ++trial) {
    // Every other one starts where a row does.
    size_t zeros = whole.size() / 10 + random() % (whole.size() * 8 / 10);
    if (trial % 2 == 0) zeros -= zeros % kRowBytes;
    const std::string broken = whole.substr(0, whole.size() - zeros) + std::string(zeros, 0);
    EXPECT_THAT(input_error_of([&] { check(broken); }), HasSubstr(".weight' is damaged")) << zeros;
  }
}

TEST_F(ZeroedWeights, AHoleIsRefusedByItsTensor) {
  std::fill_n(&tensors[2].bytes[1000], 15'000, 0);
  EXPECT_THAT(input_error_of([&] { check(safetensors_bytes(tensors)); }),
              HasSubstr("'model.layers.0.gate_proj.weight' is damaged"));
}

TEST_F(ZeroedWeights, ATailInsideAShardsOnlyTableIsNotPadding) {
  tensors.resize(1);
  std::fill(tensors[0].bytes.end() - 10'000, tensors[0].bytes.end(), 0);
  EXPECT_THAT(input_error_of([&] { check(safetensors_bytes(tensors)); }),
              HasSubstr("'model.embed_tokens.weight' is damaged"));
}

TEST_F(ZeroedWeights, HealthyZerosPassWhereverAShardEnds) {
  // A padded vocabulary, a layer added for later training, and a norm that is centred on zero.
  zero_rows(tensors[0], 150, 50);
  zero_rows(tensors[1], 0, 40);
  zero_rows(tensors[8], 0, 1);
  // Padded rows and columns.
  zero_rows(tensors[3], 20, 20);
  zero_rows(tensors[5], 20, 20);
  for (size_t row = 0; row < 20; ++row)
    std::fill_n(&tensors[5].bytes[row * kRowBytes + 400], 112, 0);
  // Pruned so hard that its last rows are dead.
  for (char& byte : tensors[7].bytes) byte = random() % 20 == 0 ? byte : '\0';
  zero_rows(tensors[7], 20, 20);
  tensors.push_back({"model.layers.0.v_proj.bias", "I8", {9000}, std::string(9000, 0)});
  tensors.push_back(
      {"model.layers.0.v_proj.weight_zero_point", "I8", {9000, 1}, std::string(9000, 0)});
  for (; !tensors.empty(); tensors.pop_back()) {
    EXPECT_NO_THROW(check(safetensors_bytes(tensors))) << tensors.back().name;
  }
}

}  // namespace
}  // namespace octavo
