#include "model/attention.h"

#include <utility>

namespace octavo {
namespace {

AttentionSpec read_spec(ModelBuilder& builder, const std::string& name, AttentionOptions options) {
  const ModelConfig& config = builder.config;
  AttentionSpec spec = {.cache_layer = builder.attention_layers++,
                        .heads = config.num_attention_heads,
                        .kv_heads = config.num_key_value_heads,
                        .head_dim = config.head_dim,
                        .rotary_dim = config.rope.rotary_dim};
  if (auto scales = builder.reader.kv_scales(name, spec.kv_heads)) {
    spec.key_scales = std::move(scales->key);
    spec.key_scales_misplaced = options.query_key_norm && scales->key_measured_before_norm;
    spec.value_scales = std::move(scales->value);
  }
  if (options.query_key_norm) {
    spec.query_norm = builder.read_norm(name + ".q_norm", spec.head_dim);
    spec.key_norm = builder.read_norm(name + ".k_norm", spec.head_dim);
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
