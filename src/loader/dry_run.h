// Stand-ins that let a Model be built without its values, to learn its size and check its files.
#pragma once

#include "checkpoint/quantization_config.h"
#include "checkpoint/weight_reader.h"
#include "model/architecture.h"
#include "ops/numerics.h"

namespace octavo {

// Gives every tensor the type that the configs imply, and no values.
class ShapeReader : public WeightReader {
 public:
  ShapeReader(const Architecture& architecture, const QuantizationConfig& quantization)
      : float_dtype_(architecture.dtype), quantization_(quantization) {}

  bool contains(const std::string& /*tensor_name*/) const override { return false; }
  QuantizedTensor matrix(const MatrixName& name, int rows, int columns) override;
  std::vector<float> vector(const VectorName& name, int size) override;
  std::vector<float> filters(const std::string& tensor_name, int channels, int taps) override {
    return vector(tensor_name, channels * taps);
  }
  std::optional<KvScales> kv_scales(const std::string& /*attention*/, int /*kv_heads*/) override {
    return std::nullopt;
  }
  void skip(const std::string& /*module*/) override {}
  void check_all_read() const override {}
  uint64_t stored_bytes() const override { return 0; }

  uint64_t parameters() const { return parameters_; }
  uint64_t table_parameters() const { return table_parameters_; }

 private:
  DType float_dtype_;
  const QuantizationConfig& quantization_;
  uint64_t parameters_ = 0;
  uint64_t table_parameters_ = 0;
};

// Adds up what the CPU back end would hold in memory. The embedding stays in its file.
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
  std::unique_ptr<RowMapWeights> store_row_map(const RowMapSpec& /*spec*/) override {
    return nullptr;
  }
  std::unique_ptr<ConvolutionWeights> store_convolution(const ConvolutionSpec& /*spec*/) override {
    return nullptr;
  }
  std::unique_ptr<RopeWeights> store_rope(const RopeSpec& /*spec*/) override { return nullptr; }
  std::unique_ptr<DeltaNetWeights> store_delta_net(const DeltaNetSpec& /*spec*/) override {
    return nullptr;
  }
  std::unique_ptr<ExpertsWeights> store_experts(const ExpertsSpec& spec) override;

  uint64_t size_bytes() const { return other_bytes_ + bytes_per_expert_ * experts_per_layer_; }
  // Of one routed expert in every layer.
  uint64_t bytes_per_expert() const { return bytes_per_expert_; }
  uint64_t parameters_per_expert() const { return parameters_per_expert_; }
  int experts_per_layer() const { return experts_per_layer_; }
  // The narrowest.
  DType layer_dtype() const { return layer_dtype_; }
  // A 4-bit matrix that runs in 8 bits, or empty.
  const std::string& widened_origin() const { return widened_origin_; }

 protected:
  const Numerics& numerics() const { return numerics_; }

 private:
  virtual uint64_t matrix_bytes(int rows, int columns, DType dtype) const;
  uint64_t layer_bytes(const LinearSpec& spec);

  Numerics numerics_;
  uint64_t other_bytes_ = 0;
  uint64_t bytes_per_expert_ = 0;
  uint64_t parameters_per_expert_ = 0;
  int experts_per_layer_ = 0;
  DType layer_dtype_ = DType::kFloat32;
  std::string widened_origin_;
};

}  // namespace octavo
