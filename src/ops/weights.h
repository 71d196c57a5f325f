// How a model describes its weights to a back end, and the handles that it gets in return.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "checkpoint/quantized_tensor.h"
#include "ops/adapter_id.h"
#include "ops/row_map.h"

namespace octavo {

// For a token with this adapter, scale * up * down * norm(x) is added to some rows of a linear
// layer, before its gate. The input is not rounded for that.
struct AdapterTerm {
  AdapterId adapter = AdapterId::kNone;
  int first_row = 0;
  QuantizedTensor down;
  QuantizedTensor up;
  float scale = 1;
};

// y = scale * weights * norm(x) + bias. The norm belongs to the layer so that a back end can fuse
// it with quantizing the input.
struct LinearSpec {
  // A gate decides where a token goes, what it sees or how long it is remembered. It is small, and
  // a small error in it makes a large one later, so it never runs in int8.
  enum class Role { kLayer, kHead, kGate };

  // Matrices with the same input. Their outputs follow one another.
  std::vector<QuantizedTensor> parts;
  // Empty, or one for each part. They are kept apart, so that 16-bit weights stay exact.
  std::vector<float> part_scales;
  // Empty, or one value for each row of the parts.
  std::vector<float> bias;
  std::optional<RmsNorm> input_norm;
  // SiLU or GELU. The output is then gate(first half of the rows) * second half.
  Activation gate = Activation::kNone;
  // A head has one part, and no scale or bias.
  Role role = Role::kLayer;
  bool is_routed = false;
  // In the order of their rows. Not in a head or an expert, and not on a GPU.
  std::vector<AdapterTerm> adapters;

  int inputs() const { return parts.front().columns; }
  int rows() const {
    int total = 0;
    for (const QuantizedTensor& part : parts) total += part.rows;
    return total;
  }
  float scale_of_row(int row) const {
    for (size_t part = 0; part < part_scales.size(); row -= parts[part++].rows) {
      if (row < parts[part].rows) return part_scales[part];
    }
    return 1;
  }
  int outputs() const { return gate != Activation::kNone ? rows() / 2 : rows(); }
};

struct RopeSpec {
  // Pair i, values i and i + size() of a head, turns by position * frequencies[i].
  std::vector<float> frequencies;
  // Multiplies cos and sin.
  float gain = 1;
  // If set, every position of a sequence that is longer than `long_after` takes these instead.
  std::vector<float> long_frequencies;
  int long_after = 0;

  const std::vector<float>& frequencies_for(int sequence_tokens) const {
    return sequence_tokens > long_after && !long_frequencies.empty() ? long_frequencies
                                                                     : frequencies;
  }
};

// Sparse attention. A token sees the best of the whole blocks up to it, the earlier of equal ones,
// and the tokens after the last whole block.
//
// A token's input is `heads` queries and a key. A block's key is the mean of its tokens', and has
// the position of the first. Its score is the sum of its positive products with the queries.
struct KeyChoiceSpec {
  int heads = 0;
  int head_dim = 0;
  int block_tokens = 0;
  int chosen_blocks = 0;
  // Before RoPE.
  RmsNorm query_norm;
  RmsNorm key_norm;
  RopeSpec rope;
  // Where the cache keeps its keys, among a token's `row_floats`.
  int cache_column = 0;

  int key_at() const { return heads * head_dim; }
  int blocks_up_to(int position) const { return (position + 1) / block_tokens; }
};

// One layer's attention, between its projections.
struct AttentionSpec {
  // Later layers may read a layer's keys and values, and then bring only queries.
  enum class CacheUse { kOwn, kLent, kBorrowed };

  // Among the layers of its cache: the windowed one, or the other.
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
  // Each head's query is followed by as many gates. Their sigmoids multiply the head's result.
  bool gated = false;
  // If not 0, a token sees only this many, with itself.
  int window = 0;
  std::optional<RmsNorm> value_norm;
  // One projection gives both, before their norms.
  bool values_are_keys = false;
  CacheUse cache_use = CacheUse::kOwn;
  // Queries grow by this, times the logarithm of 1 and the whole periods before their position.
  float query_growth = 0;
  int growth_period = 1;
  // Not with a window.
  std::optional<KeyChoiceSpec> key_choice;

  bool stores() const { return cache_use != CacheUse::kBorrowed; }
  int first_visible(int position) const {
    return window > 0 ? std::max(position + 1 - window, 0) : 0;
  }
  float query_factor(int position) const {
    const int periods = position / growth_period;
    return query_growth == 0 ? 1 : 1 + query_growth * std::log(1 + static_cast<float>(periods));
  }

  // Where a head starts in a row of `qkv`.
  int query_at(int head) const { return (gated ? 2 : 1) * head * head_dim; }
  int gate_at(int head) const { return query_at(head) + head_dim; }
  int key_at(int kv_head) const { return query_at(heads) + kv_head * head_dim; }
  int value_at(int kv_head) const { return key_at((values_are_keys ? 0 : kv_heads) + kv_head); }
  int qkv_width() const { return stores() ? value_at(kv_heads) : query_at(heads); }
};

struct DeltaNetShape {
  int key_heads = 0;
  // A multiple of key_heads. Neighbours share a query and a key.
  int value_heads = 0;
  int key_dim = 0;
  int value_dim = 0;
  // How many tokens the convolution sees.
  int taps = 0;

  // Where a value head's parts start in a row of `qkvz`.
  int query_at(int head) const { return head / (value_heads / key_heads) * key_dim; }
  int key_at(int head) const { return key_heads * key_dim + query_at(head); }
  int value_at(int head) const { return 2 * key_heads * key_dim + head * value_dim; }
  int gate_at(int head) const { return value_at(value_heads + head); }
  int channels() const { return value_at(value_heads); }
  int qkvz_width() const { return gate_at(value_heads); }
};

// One layer's gated delta net, between its projections. backend/ref/delta_net.cpp has the formula.
struct DeltaNetSpec {
  // Among the layers that have recurrent state.
  int state_layer = 0;
  DeltaNetShape shape;
  // [channel][tap], with the oldest token's tap first.
  std::vector<float> filters;
  // These two are the checkpoint's A_log and dt_bias, one for each value head.
  std::vector<float> log_decay_rates;
  std::vector<float> step_biases;
  // On each value head's result.
  RmsNorm output_norm;
  // SiLU or the sigmoid.
  Activation output_gate = Activation::kSilu;
};

// down(activation(gate(x)) * up(x)), without norm or bias.
struct ExpertSpec {
  LinearSpec gate_up;
  LinearSpec down;
};

// A token goes to the `chosen` experts with the highest scores, and of equal ones to the earlier.
// Their weights are the softmax of all routed scores.
struct ExpertsSpec {
  std::optional<RmsNorm> input_norm;
  int routed_count = 0;
  int chosen = 0;
  // The chosen experts' weights are scaled to add up to 1.
  bool renormalize = false;
  // The experts that this rank holds, from `first_expert` on.
  int first_expert = 0;
  std::vector<ExpertSpec> routed;
  // Takes every token, with the sigmoid of its score as the weight.
  std::optional<ExpertSpec> shared;
};

// A causal convolution of each channel by itself, over every `dilation`-th token.
struct ConvolutionSpec {
  int channels = 0;
  int taps = 0;
  int dilation = 1;
  // [tap][channel], with the oldest token's tap first.
  std::vector<float> filters;
  // Where the windowed cache keeps its inputs, among a token's `row_floats`.
  int cache_column = 0;

  int window() const { return (taps - 1) * dilation + 1; }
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
class RowMapWeights : public DeviceObject {};
class ConvolutionWeights : public DeviceObject {};
class RopeWeights : public DeviceObject {};
class DeltaNetWeights : public DeviceObject {};
class ExpertsWeights : public DeviceObject {};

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
using KeptRowMap = Kept<RowMapWeights, RowMapSpec>;
using KeptConvolution = Kept<ConvolutionWeights, ConvolutionSpec>;
using KeptRope = Kept<RopeWeights, RopeSpec>;

// The part of a back end that building a model needs. store_linear refuses a matrix whose values
// are not all finite, and so does store_experts for those that it reads at once.
class WeightStore {
 public:
  virtual ~WeightStore() = default;

  // What is stored next is of this layer: 1 for the last, or 0 for none.
  virtual void begin_layer(int /*from_end*/) {}
  virtual std::unique_ptr<EmbeddingWeights> store_embedding(const QuantizedTensor& table) = 0;
  virtual std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) = 0;
  virtual std::unique_ptr<AttentionWeights> store_attention(const AttentionSpec& spec) = 0;
  virtual std::unique_ptr<RowMapWeights> store_row_map(const RowMapSpec& spec) = 0;
  virtual std::unique_ptr<ConvolutionWeights> store_convolution(const ConvolutionSpec& spec) = 0;
  virtual std::unique_ptr<RopeWeights> store_rope(const RopeSpec& spec) = 0;
  virtual std::unique_ptr<DeltaNetWeights> store_delta_net(const DeltaNetSpec& spec) = 0;
  virtual std::unique_ptr<ExpertsWeights> store_experts(const ExpertsSpec& spec) = 0;
};

[[noreturn]] inline void refuse_not_finite(const QuantizedTensor& tensor) {
  throw_input_error(
      "{} holds a NaN or an infinity. The file may be damaged: download or export it again.",
      tensor.origin);
}

}  // namespace octavo
