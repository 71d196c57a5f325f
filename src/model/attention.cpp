#include "model/attention.h"

namespace octavo {
namespace {

AttentionSpec read_spec(const ModelBuilder& builder, const std::string& name,
                        AttentionOptions options) {
  const ModelConfig& config = builder.config;
  const IndexRange kv_heads = builder.shard.shared_heads_of(config.num_key_value_heads);
  AttentionSpec spec = {.cache_layer = builder.kv_cache.layers,
                        .heads = builder.shard.part_of(config.num_attention_heads).count,
                        .kv_heads = kv_heads.count,
                        .head_dim = config.head_dim,
                        .rotary_dim = config.rope.rotary_dim,
                        .gated = options.gated};
  if (const auto scales = builder.reader.kv_scales(name, config.num_key_value_heads)) {
    spec.key_scales = pick(scales->key, {kv_heads});
    spec.key_scales_misplaced = options.query_key_norm && scales->key_measured_before_norm;
    spec.value_scales = pick(scales->value, {kv_heads});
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
    const int size = config.head_dim;
    const int query_size = options.gated ? 2 * size : size;
    const IndexRange heads = builder.shard.part_of(config.num_attention_heads);
    const IndexRange kv_rows =
        builder.shard.shared_heads_of(config.num_key_value_heads).times(size);

    LinearSpec qkv = builder.read_linear(
        {{name + ".q_proj", config.num_attention_heads * query_size, {heads.times(query_size)}},
         {name + ".k_proj", config.num_key_value_heads * size, {kv_rows}},
         {name + ".v_proj", config.num_key_value_heads * size, {kv_rows}}},
        config.hidden_size, options.qkv_bias);
    qkv.input_norm = builder.read_norm(layer + ".input_layernorm", config.hidden_size);
    qkv_ = builder.store.store_linear(qkv);
    const AttentionSpec spec = read_spec(builder, name, options);
    heads_ = builder.store.store_attention(spec);
    out_ = builder.store.store_linear(builder.read_output(name + ".o_proj",
                                                          config.num_attention_heads * size,
                                                          heads.times(size), options.output_bias));

    builder.kv_cache = {
        .layers = spec.cache_layer + 1, .kv_heads = spec.kv_heads, .head_dim = size};
    builder.widths.qkv = spec.qkv_width();
    builder.widths.attended = heads.count * size;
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
