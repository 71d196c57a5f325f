// A transformer whose tokens all see one another, as in BERT and in a vision tower. It keeps
// nothing between calls, so it needs neither a cache nor the steps of a Backend.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/weights.h"

namespace octavo {

// (x - mean(x)) / sqrt(variance(x) + epsilon) * gains + biases
struct LayerNorm {
  std::vector<float> gains;
  std::vector<float> biases;
  float epsilon = 0;
};

enum class EncoderActivation { kGelu, kGeluByTanh, kTanh };

// second(activation(first(x)))
struct PlainMlpSpec {
  LinearSpec first;
  EncoderActivation activation = EncoderActivation::kGelu;
  LinearSpec second;
};

struct EncoderBlockSpec {
  LayerNorm attention_norm;
  // All queries, all keys, all values.
  LinearSpec qkv;
  LinearSpec output;
  LayerNorm mlp_norm;
  PlainMlpSpec mlp;
};

struct EncoderSpec {
  int width = 0;
  int heads = 0;
  // A block's norms act on what its two halves read. Otherwise they act on the stream, after each.
  bool norms_first = false;
  // From a patch's values. The result is added to its row.
  std::optional<LinearSpec> patch_projection;
  std::optional<LayerNorm> input_norm;
  std::vector<EncoderBlockSpec> blocks;
  std::optional<LayerNorm> final_norm;
  // A classifier, or what turns several patches into a token.
  std::optional<PlainMlpSpec> head;
};

// Sequences, one after another, with a row for each token.
struct EncoderInput {
  std::span<const int> lengths;
  // The results replace these.
  std::span<float> rows;
  std::span<const float> patches;
  // Empty, or a row as Backend::rope_angles makes it, for whole heads.
  std::span<const float> angles;
};

// A sequence's result depends on that sequence alone, to the bit. One thread at a time calls it.
class Encoder {
 public:
  virtual ~Encoder() = default;

  virtual void encode(const EncoderInput& input) = 0;
  virtual std::vector<float> apply_head(std::span<const float> rows) = 0;
};

}  // namespace octavo
