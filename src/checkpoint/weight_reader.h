#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/quantized_tensor.h"

namespace octavo {

class ModelSource;
struct ModelConfig;
struct QuantizationConfig;

// Real value = cached FP8 value * scale. Each list has one entry for every KV head.
struct KvScales {
  std::vector<float> key;
  std::vector<float> value;
  // Quark and AutoFP8 observe k_proj's output, so their key scale is wrong where a norm follows.
  bool key_measured_before_norm = false;
};

// Hands a model its tensors, in one form whatever the dialect. Every method throws an InputError
// that names the file and tensor: missing, of another shape or type, or with a scale or vector
// that is not finite. Reading a matrix does not touch its values.
//
// Names are those of a text-only checkpoint with one tensor for each expert's matrix. They also
// reach the text part of a multimodal checkpoint, and experts that are stacked in one tensor.
class WeightReader {
 public:
  virtual ~WeightReader() = default;

  virtual bool contains(const std::string& tensor_name) const = 0;
  // `module` is the name without ".weight", such as "model.layers.0.mlp.up_proj".
  virtual QuantizedTensor matrix(const std::string& module, int rows, int columns) = 0;
  // A norm's gains or a bias, by its full name.
  virtual std::vector<float> vector(const std::string& tensor_name, int size) = 0;
  // A convolution that keeps its channels apart, stored as [channels, 1, taps].
  virtual std::vector<float> filters(const std::string& tensor_name, int channels, int taps) = 0;
  // `attention` is a name such as "model.layers.0.self_attn". Empty if no scales are stored.
  virtual std::optional<KvScales> kv_scales(const std::string& attention, int kv_heads) = 0;

  // Marks a module's tensors as known but not needed, such as the copy of a tied head.
  virtual void skip(const std::string& module) = 0;
  // Throws if the checkpoint has a tensor that was neither read nor skipped.
  virtual void check_all_read() const = 0;

  // Of all tensors, as stored; 0 if there are no files.
  virtual uint64_t stored_bytes() const = 0;
};

// Opens the safetensors files, after downloading them if need be.
std::unique_ptr<WeightReader> open_weights(ModelSource& source,
                                           const QuantizationConfig& quantization);

// Whether the usual recipes leave this matrix in 16 bits: the embedding, the head and the routers.
bool is_usually_unquantized(std::string_view module);

// Random values, seeded by each tensor's name, in the types that the configs state. `contains`
// is always false.
std::unique_ptr<WeightReader> make_dummy_weights(const ModelConfig& config,
                                                 const QuantizationConfig& quantization);

}  // namespace octavo
