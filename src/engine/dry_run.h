// Stand-ins that let a Model be built without its values, to learn its size and check its files.
#pragma once

#include "checkpoint/model_config.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/weight_reader.h"
#include "ops/numerics.h"

namespace octavo {

// Gives every tensor the type that the configs imply, and no values.
class ShapeReader : public WeightReader {
 public:
  ShapeReader(const ModelConfig& config, const QuantizationConfig& quantization)
      : float_dtype_(config.dtype),
        layer_dtype_(quantization.weight_dtype.value_or(config.dtype)) {}

  bool contains(const std::string& /*tensor_name*/) const override { return false; }
  QuantizedTensor matrix(const std::string& module, int rows, int columns) override;
  std::vector<float> vector(const std::string& tensor_name, int size) override;
  std::optional<KvScales> kv_scales(const std::string& /*attention*/, int /*kv_heads*/) override {
    return std::nullopt;
  }
  void skip(const std::string& /*module*/) override {}
  void check_all_read() const override {}
  uint64_t stored_bytes() const override { return 0; }

  uint64_t parameters() const { return parameters_; }

 private:
  DType float_dtype_;
  DType layer_dtype_;
  uint64_t parameters_ = 0;
};

// Adds up what a back end would hold in memory. The embedding stays in its file.
class SizeCounter : public WeightStore {
 public:
  explicit SizeCounter(const Numerics& numerics) : numerics_(numerics) {}

  std::unique_ptr<EmbeddingWeights> store_embedding(const QuantizedTensor& /*table*/) override {
    return nullptr;
  }
  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override;
  std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& /*spec*/) override {
    return nullptr;
  }
  std::unique_ptr<RopeWeights> store_rope(const RopeSpec& /*spec*/) override { return nullptr; }

  uint64_t size_bytes() const { return size_bytes_; }
  DType layer_dtype() const { return layer_dtype_; }

 private:
  Numerics numerics_;
  uint64_t size_bytes_ = 0;
  DType layer_dtype_ = DType::kFloat32;
};

}  // namespace octavo
