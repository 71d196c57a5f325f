#include "model/delta_net.h"

namespace octavo {
namespace {

// The whole layer, and this rank's part of it.
struct Layout {
  Layout(const LinearAttentionConfig& config, Shard shard)
      : whole{.key_heads = config.num_key_heads,
              .value_heads = config.num_value_heads,
              .key_dim = config.key_head_dim,
              .value_dim = config.value_head_dim,
              .taps = config.conv_kernel_dim},
        own(whole),
        heads(shard.part_of(whole.value_heads)),
        values(heads.times(whole.value_dim)) {
    const IndexRange key_heads = shard.shared_heads_of(whole.key_heads);
    own.key_heads = key_heads.count;
    own.value_heads = heads.count;
    const IndexRange queries = key_heads.times(whole.key_dim);
    channels = {queries, queries.after(whole.key_at(0)), values.after(whole.value_at(0))};
  }

  int all_values() const { return whole.value_heads * whole.value_dim; }

  DeltaNetShape whole;
  DeltaNetShape own;
  IndexRange heads;
  IndexRange values;
  std::vector<IndexRange> channels;
};

DeltaNetSpec read_spec(const ModelBuilder& builder, const std::string& name, const Layout& layout) {
  WeightReader& reader = builder.reader;
  const DeltaNetShape& whole = layout.whole;
  std::vector<IndexRange> taps = layout.channels;
  for (IndexRange& range : taps) range = range.times(whole.taps);
  return {
      .state_layer = builder.state.layers,
      .shape = layout.own,
      .filters = pick(reader.filters(name + ".conv1d.weight", whole.channels(), whole.taps), taps),
      .log_decay_rates = pick(reader.vector(name + ".A_log", whole.value_heads), {layout.heads}),
      .step_biases = pick(reader.vector(name + ".dt_bias", whole.value_heads), {layout.heads}),
      // Alone among the family's norms, this one has no offset.
      .output_norm = {.gains = reader.vector(name + ".norm.weight", whole.value_dim),
                      .epsilon = builder.config.rms_norm_eps}};
}

class DeltaNet : public Block {
 public:
  DeltaNet(ModelBuilder& builder, const std::string& layer) {
    const int hidden = builder.config.hidden_size;
    const std::string name = layer + ".linear_attn";
    const Layout layout(builder.config.linear_attention, builder.shard);

    LinearSpec qkvz =
        builder.read_linear({{name + ".in_proj_qkv", layout.whole.channels(), layout.channels},
                             {name + ".in_proj_z", layout.all_values(), {layout.values}}},
                            hidden, /*bias=*/false);
    LinearSpec gates =
        builder.read_linear({{name + ".in_proj_a", layout.whole.value_heads, {layout.heads}},
                             {name + ".in_proj_b", layout.whole.value_heads, {layout.heads}}},
                            hidden, /*bias=*/false);
    gates.role = LinearSpec::Role::kGate;
    gates.input_norm = qkvz.input_norm = builder.read_norm(layer + ".input_layernorm", hidden);
    gates_ = builder.store.store_linear(gates);
    qkvz_ = builder.store.store_linear(qkvz);
    heads_ = builder.store.store_delta_net(read_spec(builder, name, layout));
    out_ = builder.store.store_linear(builder.read_output(name + ".out_proj", layout.all_values(),
                                                          layout.values, /*bias=*/false));

    builder.state = {.layers = builder.state.layers + 1, .layer = layout.own};
    builder.widths.delta_qkvz = qkvz.outputs();
    builder.widths.delta_gates = gates.outputs();
    builder.widths.delta_out = layout.values.count;
  }

  void forward(Backend& backend, const Batch& batch, Scratch& s) const override {
    backend.linear(*s.hidden, *gates_, *s.delta_gates, Epilogue::kStore);
    backend.linear(*s.hidden, *qkvz_, *s.delta_qkvz, Epilogue::kStore);
    backend.delta_net(batch, *heads_, *s.delta_qkvz, *s.delta_gates, *s.delta_out);
    backend.linear(*s.delta_out, *out_, *s.hidden, Epilogue::kAddResidual);
  }

 private:
  std::unique_ptr<LinearWeights> gates_;
  std::unique_ptr<LinearWeights> qkvz_;
  std::unique_ptr<DeltaNetWeights> heads_;
  std::unique_ptr<LinearWeights> out_;
};

}  // namespace

std::unique_ptr<Block> make_delta_net(ModelBuilder& builder, const std::string& layer) {
  return std::make_unique<DeltaNet>(builder, layer);
}

}  // namespace octavo
