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
struct QuantizationConfig;

// Real value = cached FP8 value * scale. Each list has one entry for every KV head.
struct KvScales {
  std::vector<float> key;
  std::vector<float> value;
  // Quark and AutoFP8 observe k_proj's output, so their key scale is wrong where a norm follows.
  bool key_measured_before_norm = false;
};

// Where a matrix lies if a layer's experts are stacked in one tensor.
struct StackPlace {
  std::string tensor_name;
  size_t expert = 0;
  // Which of an expert's matrices in that tensor, and of how many.
  int part = 0;
  int parts = 1;
  // The original checkpoints never have the matrix by itself.
  bool always = false;
  // If set, its name where it is packed, which it always is by itself.
  std::string packed_module;
};

struct MatrixName {
  MatrixName(std::string name, std::optional<StackPlace> stack_place = std::nullopt)
      : module(std::move(name)), place(std::move(stack_place)) {}

  static MatrixName of_floats(std::string name) {
    MatrixName matrix(std::move(name));
    matrix.usually_float = true;
    return matrix;
  }

  static MatrixName of_table(std::string name) {
    MatrixName matrix = of_floats(std::move(name));
    matrix.is_table = true;
    return matrix;
  }

  // The name without ".weight".
  std::string module;
  std::optional<StackPlace> place;
  // The usual recipes leave it in 16 bits. That counts only where there are no files to look at.
  bool usually_float = false;
  // No trained model has it all zero, as it may have a router, or the output of a layer that was
  // added to be trained later.
  bool never_zero = true;
  // A token reads only some of its rows.
  bool is_table = false;
  // If set, the module that may hold its scale in 8 bits.
  std::string scaled_with;
  // If set, it is stored in this shape, as the filters of a convolution are.
  std::vector<uint64_t> stored_shape;
};

struct VectorName {
  VectorName(std::string name, float usual = 1) : tensor(std::move(name)), usual_value(usual) {}
  VectorName(const char* name) : VectorName(std::string(name)) {}

  std::string tensor;
  // Dummy values lie around it.
  float usual_value;
};

// Hands a model its tensors, in one form whatever the dialect. Every method throws an InputError
// that names the file and tensor: missing, of another shape or type, or with a scale or vector
// that is not finite. Reading a matrix does not touch its values.
//
// Names are those of a text-only checkpoint. They also reach the text part of a multimodal one.
class WeightReader {
 public:
  virtual ~WeightReader() = default;

  virtual bool contains(const std::string& tensor_name) const = 0;
  virtual QuantizedTensor matrix(const MatrixName& name, int rows, int columns) = 0;
  virtual std::vector<float> vector(const VectorName& name, int size) = 0;
  // As many as `usual` has, which stand in where there are no files.
  virtual std::vector<int64_t> integers(const std::string& /*tensor_name*/,
                                        std::vector<int64_t> usual) {
    return usual;
  }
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

// Random values, seeded by each tensor's name, in the types that the configs state. `contains`
// is always false.
std::unique_ptr<WeightReader> make_dummy_weights(DType float_dtype,
                                                 const QuantizationConfig& quantization);

}  // namespace octavo
