#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint_writer.h"
#include "model/model.h"

namespace octavo {

// The tensors of one ModelPart, which can be changed, run and written. Copies share the matrices'
// values.
class TensorSet final : public WeightReader {
 public:
  struct Convolution {
    std::vector<float> values;
    int taps = 0;
  };

  // Takes what the model asks `source` for.
  TensorSet(const Architecture& architecture, WeightReader& source, ModelPart part);

  void write(CheckpointWriter& writer) const;

  bool contains(const std::string& tensor_name) const override;
  QuantizedTensor matrix(const MatrixName& name, int rows, int columns) override;
  std::vector<float> vector(const VectorName& name, int size) override;
  std::vector<int64_t> integers(const std::string& tensor_name,
                                std::vector<int64_t> usual) override;
  std::vector<float> filters(const std::string& tensor_name, int channels, int taps) override;
  std::optional<KvScales> kv_scales(const std::string& attention, int kv_heads) override;
  void skip(const std::string& /*module*/) override {}
  void check_all_read() const override {}
  uint64_t stored_bytes() const override { return 0; }

  // By the names that a WeightReader takes.
  std::map<std::string, QuantizedTensor> matrices;
  std::map<std::string, std::vector<float>> vectors;
  std::map<std::string, Convolution> convolutions;
  std::map<std::string, KvScales> cache_scales;

 private:
  // Experts that are written as one tensor, with their modules in its order.
  struct Stack {
    int parts = 1;
    std::vector<std::string> modules;
    // What each is called if they are packed, and so written one by one.
    std::vector<std::string> packed_modules;
  };
  std::map<std::string, Stack> stacks_;
  std::map<std::string, std::vector<int64_t>> integers_;
  // Set only during the constructor.
  WeightReader* source_;
};

}  // namespace octavo
