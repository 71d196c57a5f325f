// The reverse of WeightReader and read_quantization_config, for Quark and compressed-tensors.
#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/quantization_config.h"
#include "checkpoint/shard_writer.h"
#include "checkpoint/tensor_names.h"
#include "checkpoint/weight_reader.h"

namespace octavo {

struct SchemeTargets {
  LayerScheme scheme;
  // As compressed-tensors names layers.
  std::vector<std::string> targets;
};

struct CheckpointFormat {
  Dialect dialect = Dialect::kQuark;
  LayerScheme scheme;
  // If not empty, these are the schemes.
  std::vector<SchemeTargets> mixed;
  bool fp8_kv_cache = false;
  // The full names of all linear layers that are not quantized, since vLLM follows no globs.
  std::vector<std::string> excluded;
  // Of scales and vectors.
  DType float_dtype = DType::kBFloat16;
  TensorNames names{TensorMap()};
};

// The nearest value that a float type holds.
float round_to(DType dtype, float value);

// The values as a float type stores them.
std::vector<std::byte> narrowed(DType dtype, std::span<const float> values);

// It takes the names that a WeightReader takes.
class CheckpointWriter {
 public:
  CheckpointWriter(const std::filesystem::path& folder, CheckpointFormat format);

  // One with zero points is packed. They must all be the middle code.
  void add_matrix(const std::string& module, const QuantizedTensor& tensor);
  // `matrices` are alike, and each expert has `parts` of them in a row.
  void add_stack(const std::string& tensor_name, std::span<const QuantizedTensor> matrices,
                 uint64_t parts);
  void add_vector(const std::string& tensor_name, std::span<const float> values);
  void add_filters(const std::string& tensor_name, std::span<const float> values, int taps);
  void add_integers(const std::string& tensor_name, std::span<const int64_t> values);
  // Under this very name, and as it is stored.
  void copy(const std::string& stored_name, const StoredTensor& tensor);
  // All heads share one scale.
  void add_kv_scales(const std::string& attention, const KvScales& scales);

  // False if it has been asked about this name before: several layers may share a tensor.
  bool is_new(const std::string& name) { return names_.insert(name).second; }

  void finish() { tensors_.finish(); }
  void pass(Archive& archive) { archive(tensors_, names_); }

 private:
  bool is_quark() const { return format_.dialect == Dialect::kQuark; }
  std::vector<uint64_t> scalar_shape() const;
  std::vector<uint64_t> scale_shape(const QuantizedTensor& tensor) const;
  void add_packed(const std::string& module, const QuantizedTensor& tensor);
  void add_scales(const std::string& module, const QuantizedTensor& tensor,
                  const std::vector<uint64_t>& shape, std::span<const float> scales);
  void add_floats(const std::string& name, const std::vector<uint64_t>& shape,
                  std::span<const float> values);

  CheckpointFormat format_;
  ShardWriter tensors_;
  std::set<std::string> names_;
};

// The text of the config.json at `source`, with the format's quantization_config.
std::string quantized_config_text(const std::filesystem::path& source,
                                  const CheckpointFormat& format);

}  // namespace octavo
