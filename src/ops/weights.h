// How a model describes its weights to a back end, and the handles that it gets in return.
#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "checkpoint/quantized_tensor.h"

namespace octavo {

// x / sqrt(mean(x^2) + epsilon) * gains
struct RmsNorm {
  std::vector<float> gains;
  float epsilon = 0;
};

// y = weights * norm(x) + bias. The norm belongs to the layer so that a back end can fuse it with
// quantizing the input.
struct LinearSpec {
  enum class Role { kLayer, kHead };

  // Matrices with the same input. Their outputs follow one another.
  std::vector<QuantizedTensor> parts;
  // Empty, or one value for each row of the parts.
  std::vector<float> bias;
  std::optional<RmsNorm> input_norm;
  // With two parts of equal size, the output is silu(first) * second.
  bool swiglu = false;
  // A head has one part and no bias.
  Role role = Role::kLayer;

  int inputs() const { return parts.front().columns; }
  int rows() const {
    int total = 0;
    for (const QuantizedTensor& part : parts) total += part.rows;
    return total;
  }
  int outputs() const { return swiglu ? rows() / 2 : rows(); }
};

// One layer's attention, between its projections.
struct AttentionSpec {
  // Among the layers that have a KV cache.
  int cache_layer = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int rotary_dim = 0;
  // On each head, before RoPE.
  std::optional<RmsNorm> query_norm;
  std::optional<RmsNorm> key_norm;
  // For an FP8 cache, one for each KV head. If empty, each token and head gets its own.
  std::vector<float> key_scales;
  std::vector<float> value_scales;
  // They were measured before the key norm, so they would clip most keys.
  bool key_scales_misplaced = false;
};

struct RopeSpec {
  // Pair i, values i and i + size() of a head, turns by position * frequencies[i].
  std::vector<float> frequencies;
  // Multiplies cos and sin.
  float gain = 1;
};

// Something that lives on a device. Only the back end that made it looks inside.
class DeviceObject {
 public:
  DeviceObject() = default;
  virtual ~DeviceObject() = default;
  DeviceObject(const DeviceObject&) = delete;
  DeviceObject& operator=(const DeviceObject&) = delete;
};

class EmbeddingWeights : public DeviceObject {};
class LinearWeights : public DeviceObject {};
class AttentionWeights : public DeviceObject {};
class RopeWeights : public DeviceObject {};

// A handle that only keeps its description, for a back end that works from that.
template <class Handle, class Spec>
class Kept : public Handle {
 public:
  explicit Kept(Spec spec) : spec_(std::move(spec)) {}
  static const Spec& of(const Handle& handle) { return static_cast<const Kept&>(handle).spec_; }

 private:
  Spec spec_;
};

using KeptEmbedding = Kept<EmbeddingWeights, QuantizedTensor>;
using KeptAttention = Kept<AttentionWeights, AttentionSpec>;
using KeptRope = Kept<RopeWeights, RopeSpec>;

// The part of a back end that building a model needs. store_linear refuses a matrix whose values
// are not all finite.
class WeightStore {
 public:
  virtual ~WeightStore() = default;

  virtual std::unique_ptr<EmbeddingWeights> store_embedding(const QuantizedTensor& table) = 0;
  virtual std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) = 0;
  virtual std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) = 0;
  virtual std::unique_ptr<RopeWeights> store_rope(const RopeSpec& spec) = 0;
};

[[noreturn]] inline void refuse_not_finite(const QuantizedTensor& tensor) {
  throw_input_error(
      "{} holds a NaN or an infinity. The file may be damaged: download or export it again.",
      tensor.origin);
}

}  // namespace octavo
