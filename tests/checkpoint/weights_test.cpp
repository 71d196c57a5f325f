#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "checkpoint/model_source.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/weight_reader.h"
#include "safetensors_writer.h"
#include "support/input_error.h"
#include "support/temp_folder.h"

namespace octavo {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;

std::vector<float> dequantize(const QuantizedTensor& tensor) {
  std::vector<float> values(static_cast<size_t>(tensor.rows) * tensor.columns);
  for (int row = 0; row < tensor.rows; ++row) {
    tensor.dequantize_row(row, std::span(values).subspan(row * tensor.columns, tensor.columns));
  }
  return values;
}

class StoredWeights : public testing::Test {
 protected:
  std::unique_ptr<WeightReader> open_folder(const QuantizationConfig& quantization = {}) {
    return open_weights(*open_model_source(folder.path(), {}), quantization);
  }

  std::unique_ptr<WeightReader> open(const std::vector<TestTensor>& tensors,
                                     const QuantizationConfig& quantization = {}) {
    folder.write("model.safetensors", safetensors_bytes(tensors));
    return open_folder(quantization);
  }

  std::string error_of_file(const std::string& bytes) {
    return input_error_of([&] { read_safetensors(folder.write("model.safetensors", bytes)); });
  }

  // Of reading `weight` with these tensors beside it.
  std::string error_of_matrix(std::vector<TestTensor> others) {
    others.push_back(weight);
    return input_error_of([&] { open(others)->matrix({"m"}, 2, 3); });
  }

  void write_index(const std::string& weight_map) {
    folder.write("model.safetensors.index.json", R"({"weight_map":)" + weight_map + "}");
  }

  TempFolder folder;
  TestTensor weight = {"m.weight", "I8", {2, 3}, "\x01\x02\x80\x04\x05\x7F"};
  TestTensor scale = float_tensor("m.weight_scale", {2}, {0.5, 2});
};

TEST_F(StoredWeights, EveryTruncationIsRefused) {
  const std::string whole = safetensors_bytes({weight, scale});
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(error_of_file(whole.substr(0, size)),
                AllOf(HasSubstr("model.safetensors"), HasSubstr("truncated")));
  }
}

TEST_F(StoredWeights, MutatedFilesAreRefusedOrStayInBounds) {
  const std::string whole = safetensors_bytes({weight, scale});
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string bytes = whole;
    bytes[random() % bytes.size()] = trial % 2 == 0 ? '0' + random() % 10 : random();
    folder.write("model.safetensors", bytes);
    try {
      EXPECT_EQ(dequantize(open_folder()->matrix({"m"}, 2, 3)).size(), 6);
      ++accepted;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("model.safetensors"));
    }
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, 1000);
}

TEST_F(StoredWeights, HeaderFaultsAreNamed) {
  const auto entry = [](const std::string& name, const std::string& shape, const std::string& at) {
    return fmt::format(R"("{}":{{"dtype":"I8","shape":{},"data_offsets":{}}})", name, shape, at);
  };
  const auto error_of = [&](const std::string& entries) {
    return error_of_file(with_header("{" + entries + "}", "abcd"));
  };
  EXPECT_THAT(error_of(entry("a", "[3]", "[1,4]")), HasSubstr("'a' comes after a gap"));
  EXPECT_THAT(error_of(entry("a", "[3]", "[0,3]")), HasSubstr("1 bytes follow"));
  EXPECT_THAT(error_of(entry("a", "[3]", "[0,3]") + "," + entry("b", "[2]", "[2,4]")),
              HasSubstr("'b' overlaps"));
  EXPECT_THAT(error_of(entry("a", "[3]", "[0,4]")), HasSubstr("disagrees with its shape [3]"));
  // The product wraps round to 4.
  EXPECT_THAT(error_of(entry("a", "[4611686018427387905,4]", "[0,4]")), HasSubstr("disagrees"));
  EXPECT_THAT(error_of(entry("a\\n", "[-4]", "[0,4]")), HasSubstr("'a\\x0a' lacks"));
  EXPECT_THAT(error_of(R"("a":)" + std::string(100000, '[')), HasSubstr("not a valid JSON"));
}

TEST_F(StoredWeights, AHundredThousandTensorsAreRead) {
  constexpr int kCount = 100000;
  std::vector<TestTensor> tensors;
  std::string weight_map;
  for (int i = 0; i < kCount; ++i) {
    tensors.push_back(float_tensor(std::to_string(i), {1}, {static_cast<float>(i)}));
    weight_map += fmt::format(R"({}"{}":"a.safetensors")", i == 0 ? '{' : ',', i);
  }
  folder.write("a.safetensors", safetensors_bytes(tensors));
  write_index(weight_map + "}");
  const auto reader = open_folder();
  EXPECT_THAT(reader->vector("77777", 1), ElementsAre(77777));
  EXPECT_EQ(reader->stored_bytes(), 4 * kCount);
}

TEST_F(StoredWeights, TheIndexDecidesBetweenShardsAndStrayFilesAreNotOpened) {
  folder.write("a.safetensors",
               safetensors_bytes({weight, float_tensor("m.weight_scale", {2}, {9, 9})}));
  folder.write("sub/b.safetensors", safetensors_bytes({scale}));
  folder.write("model-old.safetensors", "junk");
  write_index(R"({"m.weight":"a.safetensors","m.weight_scale":"sub/b.safetensors"})");
  EXPECT_THAT(dequantize(open_folder()->matrix({"m"}, 2, 3)), ElementsAre(0.5, 1, -64, 8, 10, 254));
}

TEST_F(StoredWeights, IndexEntriesCannotLeaveTheFolder) {
  const TempFolder other;
  const std::filesystem::path outside = other.write("a.safetensors", safetensors_bytes({scale}));
  const std::string relative = outside.lexically_relative(folder.path());
  for (const std::string& name : {outside.string(), relative, "sub/../" + relative, std::string(),
                                  std::string("a\\u0000b")}) {
    write_index(R"({"m.weight_scale":")" + name + R"("})");
    EXPECT_THAT(input_error_of([&] { open_folder(); }),
                AllOf(HasSubstr("index.json"), HasSubstr("not a file inside")));
  }
}

TEST_F(StoredWeights, EachValueGetsItsBlocksScaleAtAnyShape) {
  std::mt19937 random(2);
  const auto size = [&](int most) { return static_cast<int>(1 + random() % most); };
  for (int trial = 0; trial < 300; ++trial) {
    const int rows = size(9);
    const int columns = size(9);
    const QuantizationConfig config{.block_rows = size(5), .block_columns = size(5)};
    const uint64_t down = (rows - 1) / config.block_rows + 1;
    const uint64_t across = (columns - 1) / config.block_columns + 1;
    std::vector<float> scales(down * across);
    for (float& each : scales) each = size(1000);
    std::string codes;
    std::vector<float> expected;
    for (int at = 0; at < rows * columns; ++at) {
      codes += static_cast<char>(random());
      const int block =
          at / columns / config.block_rows * across + at % columns / config.block_columns;
      expected.push_back(static_cast<int8_t>(codes.back()) * scales[block]);
    }
    const auto reader = open(
        {{"m.weight", "I8", {static_cast<uint64_t>(rows), static_cast<uint64_t>(columns)}, codes},
         trial % 2 == 0 ? float_tensor("m.weight_scale_inv", {down, across}, scales)
                        : float_tensor("m.weight_scale", {down, 1, across, 1}, scales)},
        config);
    ASSERT_EQ(dequantize(reader->matrix({"m"}, rows, columns)), expected) << trial;
  }
}

TEST_F(StoredWeights, TheStoredDtypeDecides) {
  const auto reader = open({float_tensor("m.weight", {1, 2}, {3, 4})},
                           {.dialect = Dialect::kQuark, .weight_dtype = DType::kFloat8});
  const QuantizedTensor tensor = reader->matrix({"m"}, 1, 2);
  EXPECT_EQ(tensor.dtype, DType::kFloat32);
  EXPECT_THAT(dequantize(tensor), ElementsAre(3, 4));
}

TEST_F(StoredWeights, AMatrixOutlivesItsReader) {
  const QuantizedTensor tensor = open({weight, float_tensor("m.weight_scale", {}, {2}),
                                       float_tensor("m.input_scale", {1}, {7})})
                                     ->matrix({"m"}, 2, 3);
  tensor.drop_pages(0, 2);
  EXPECT_THAT(dequantize(tensor), ElementsAre(2, 4, -256, 8, 10, 254));
  EXPECT_EQ(tensor.input_scale, 7);
}

TEST_F(StoredWeights, BadScalesAreRefused) {
  const auto error_of_scale = [&](float value) {
    return error_of_matrix({float_tensor("m.weight_scale", {2}, {1, value})});
  };
  EXPECT_THAT(error_of_scale(NAN), HasSubstr("'m.weight_scale' holds NaN"));
  EXPECT_THAT(error_of_scale(INFINITY), HasSubstr("an infinity"));
  EXPECT_THAT(error_of_scale(-1), HasSubstr("cannot be a scale"));
  EXPECT_THAT(error_of_scale(1e38), HasSubstr("cannot be a scale"));
  EXPECT_THAT(error_of_matrix({}), HasSubstr("'m.weight_scale' is missing"));
  EXPECT_THAT(error_of_matrix({float_tensor("m.weight_scale", {1, 2}, {1, 1})}),
              HasSubstr("has shape [1, 2]"));
  EXPECT_THAT(error_of_matrix({float_tensor("m.weight_scale", {0}, {})}), HasSubstr("shape [0]"));
  EXPECT_THAT(error_of_matrix({{"m.weight_scale", "U8", {2}, "ab"}}), HasSubstr("dtype U8"));
  EXPECT_THAT(error_of_matrix({scale, float_tensor("m.input_scale", {0}, {})}),
              HasSubstr("must hold one scale"));
  EXPECT_THAT(error_of_matrix({scale, {"m.weight_zero_point", "I8", {2}, {"\0\1", 2}}}),
              HasSubstr("asymmetric"));
}

TEST_F(StoredWeights, KvScalesAreFoundInEverySpelling) {
  const auto reader = open({
      float_tensor("quark.k_proj.output_scale", {}, {8}),
      float_tensor("quark.v_proj.output_scale", {}, {0.25}),
      float_tensor("heads.k_scale", {2, 1, 1}, {1, 2}),
      float_tensor("heads.v_scale", {2, 1, 1}, {3, 4}),
      float_tensor("modelopt.k_proj.k_scale", {}, {5}),
      float_tensor("modelopt.v_proj.v_scale", {}, {6}),
      float_tensor("old.kv_scale", {}, {7}),
      float_tensor("half.k_scale", {}, {1}),
      float_tensor("zero.kv_scale", {}, {0}),
  });
  const auto expect = [&](const std::string& name, const KvScales& wanted) {
    const KvScales found = reader->kv_scales(name, 2).value();
    EXPECT_EQ(found.key, wanted.key) << name;
    EXPECT_EQ(found.value, wanted.value) << name;
    EXPECT_EQ(found.key_measured_before_norm, wanted.key_measured_before_norm) << name;
  };
  expect("quark", {{8, 8}, {0.25, 0.25}, true});
  expect("heads", {{1, 2}, {3, 4}});
  expect("modelopt", {{5, 5}, {6, 6}});
  expect("old", {{7, 7}, {7, 7}});
  EXPECT_FALSE(reader->kv_scales("none", 2));
  EXPECT_THAT(input_error_of([&] { reader->kv_scales("half", 2); }), HasSubstr("'half.v_scale'"));
  EXPECT_THAT(input_error_of([&] { reader->kv_scales("zero", 2); }), HasSubstr("holds 0"));
  EXPECT_THAT(input_error_of([&] { reader->kv_scales("heads", 3); }), HasSubstr("3 KV heads"));
}

TEST_F(StoredWeights, OnlyKnownLeftoversMayStayUnread) {
  const auto reader = open({weight, scale, float_tensor("m2.weight", {1}, {1}),
                            float_tensor("a.rotary_emb.inv_freq", {1}, {1})});
  reader->skip("m");
  EXPECT_THAT(input_error_of([&] { reader->check_all_read(); }), HasSubstr("'m2.weight' has no"));
  reader->vector("m2.weight", 1);
  EXPECT_NO_THROW(reader->check_all_read());
}

TEST(DummyWeights, AreWellScaledAndSeededByNameInEveryType) {
  constexpr int kRows = 101;
  constexpr int kColumns = 399;
  for (const DType dtype :
       {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat8, DType::kInt8}) {
    SCOPED_TRACE(name_of(dtype));
    const DType floats = size_of(dtype) == 1 ? DType::kFloat16 : dtype;
    QuantizationConfig quantization;
    if (size_of(dtype) == 1) quantization = {.weight_dtype = dtype, .schemes = {{dtype}}};
    if (dtype == DType::kFloat8) quantization.block_rows = quantization.block_columns = 64;
    const auto reader = make_dummy_weights(floats, quantization);
    const QuantizedTensor tensor = reader->matrix({"a.up_proj"}, kRows, kColumns);
    EXPECT_EQ(tensor.dtype, dtype);
    EXPECT_EQ(tensor.values.size(), kRows * kColumns * size_of(dtype));

    const std::vector<float> values = dequantize(tensor);
    double sum = 0;
    double squares = 0;
    for (const float value : values) {
      sum += value;
      squares += value * value;
    }
    // Both bounds are five standard errors.
    EXPECT_NEAR(sum / std::sqrt(kRows), 0, 5);
    EXPECT_NEAR(squares / kRows, 1, 0.023);
    EXPECT_EQ(dequantize(reader->matrix({"a.up_proj"}, kRows, kColumns)), values);
    EXPECT_NE(dequantize(reader->matrix({"b.up_proj"}, kRows, kColumns)), values);
    EXPECT_EQ(reader->matrix(MatrixName::of_floats("lm_head"), 2, 2).dtype, floats);
  }
}

TEST(DummyWeights, GainsAreNearOneAndBiasesNearZero) {
  const auto reader = make_dummy_weights({}, {.fp8_kv_cache = true});
  EXPECT_THAT(reader->vector("model.norm.weight", 100), Each(FloatNear(1, 0.11)));
  EXPECT_THAT(reader->vector({"q_proj.bias", 0}, 100), Each(FloatNear(0, 0.11)));
  EXPECT_EQ(reader->kv_scales("a", 3).value().key.size(), 3);
  EXPECT_FALSE(make_dummy_weights({}, {})->kv_scales("a", 3));
}

}  // namespace
}  // namespace octavo
