#include "model/attention.h"

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

// Some of Qwen3's key gains are far larger than the rest, and would set the scale of a whole
// cached key. Moving a power of two from key to query leaves every product exactly as it was, if
// both values of a RoPE pair get the same one.
void balance_gains(std::vector<float>& query, std::vector<float>& key, int rotary_dim) {
  const int pairs = rotary_dim / 2;
  for (int i = 0; i < static_cast<int>(key.size()); ++i) {
    if (i >= pairs && i < rotary_dim) continue;
    const int partner = i < pairs ? i + pairs : i;
    const float ratio = std::hypot(key[i], key[partner]) / std::hypot(query[i], query[partner]);
    if (!std::isnormal(ratio)) continue;
    const float factor = std::exp2(std::clamp(std::round(std::log2(ratio) / 2), -4.0F, 8.0F));
    query[i] *= factor;
    key[i] /= factor;
    if (partner == i) continue;
    query[partner] *= factor;
    key[partner] /= factor;
  }
}

AttentionSpec read_spec(ModelBuilder& builder, const std::string& name, AttentionOptions options) {
  const ModelConfig& config = builder.config;
  AttentionSpec spec = {.cache_layer = builder.attention_layers++,
                        .heads = config.num_attention_heads,
                        .kv_heads = config.num_key_value_heads,
                        .head_dim = config.head_dim};
  if (auto scales = builder.reader.kv_scales(name, spec.kv_heads)) {
    // A scale that was measured before the norm would clip most keys.
    const bool misplaced = options.query_key_norm && scales->key_measured_before_norm;
    if (!misplaced) spec.key_scales = std::move(scales->key);
    spec.value_scales = std::move(scales->value);
  }
  if (options.query_key_norm) {
    spec.query_norm = builder.read_norm(name + ".q_norm", spec.head_dim);
    spec.key_norm = builder.read_norm(name + ".k_norm", spec.head_dim);
    // A stored scale holds for the keys as the checkpoint makes them.
    if (spec.key_scales.empty()) {
      balance_gains(spec.query_norm->gains, spec.key_norm->gains, config.rope.rotary_dim);
    }
  }
  return spec;
}

class Attention : public Block {
 public:
  Attention(ModelBuilder& builder, const std::string& layer, AttentionOptions options) {
    const ModelConfig& config = builder.config;
    const std::string name = layer + ".self_attn";
    const int query_width = config.num_attention_heads * config.head_dim;
    const int kv_width = config.num_key_value_heads * config.head_dim;

    LinearSpec qkv = builder.read_linear({{name + ".q_proj", query_width},
                                          {name + ".k_proj", kv_width},
                                          {name + ".v_proj", kv_width}},
                                         config.hidden_size, options.qkv_bias);
    qkv.input_norm = builder.read_norm(layer + ".input_layernorm", config.hidden_size);
    qkv_ = builder.store.store_linear(qkv);
    heads_ = builder.store.store_attention(read_spec(builder, name, options));
    out_ = builder.store.store_linear(builder.read_linear({{name + ".o_proj", config.hidden_size}},
                                                          query_width, options.output_bias));
  }

  void forward(Backend& backend, const Batch& batch, Scratch& s) const override {
    backend.linear(*s.hidden, *qkv_, *s.qkv, Epilogue::kStore);
    backend.attention(batch, *heads_, *s.rope_angles, *s.qkv, *s.attended);
    backend.linear(*s.attended, *out_, *s.hidden, Epilogue::kAddResidual);
  }

 private:
  std::unique_ptr<LinearWeights> qkv_;
  std::unique_ptr<AttentionWeights> heads_;
  std::unique_ptr<LinearWeights> out_;
};

}  // namespace

std::unique_ptr<Block> make_attention(ModelBuilder& builder, const std::string& layer,
                                      AttentionOptions options) {
  return std::make_unique<Attention>(builder, layer, options);
}

}  // namespace octavo
