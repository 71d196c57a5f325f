#include "model/blocks/model_builder.h"

namespace octavo {
namespace {

// The whole layer, and this rank's part of it.
struct DeltaNetShare {
  DeltaNetShare(const DeltaNetShape& shape, Shard shard)
      : whole(shape),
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

DeltaNetSpec read_recurrence(const ModelBuilder& builder, const DeltaNetLayout& layout,
                             const DeltaNetShare& share) {
  // Dummy state then lasts for many tokens.
  constexpr float kSlowDecay = -4;
  WeightReader& reader = builder.reader;
  const DeltaNetShape& whole = share.whole;
  std::vector<IndexRange> taps = share.channels;
  for (IndexRange& range : taps) range = range.times(whole.taps);
  return {
      .state_layer = builder.state.layers,
      .shape = share.own,
      .filters = pick(reader.filters(layout.filters, whole.channels(), whole.taps), taps),
      .log_decay_rates = pick(
          reader.vector({layout.log_decay_rates, kSlowDecay}, whole.value_heads), {share.heads}),
      .step_biases = pick(reader.vector({layout.step_biases, 0}, whole.value_heads), {share.heads}),
      .output_norm = builder.read_norm(layout.output_norm, whole.value_dim)};
}

class DeltaNet : public Block {
 public:
  DeltaNet(ModelBuilder& builder, const LayerLayout& layer, const DeltaNetLayout& layout) {
    const DeltaNetShare share(layout.shape, builder.shard);
    LinearSpec qkvz =
        builder.read_linear({{layout.qkv, share.whole.channels(), share.channels},
                             {layout.output_gate, share.all_values(), {share.values}}},
                            /*bias=*/false);
    LinearSpec gates =
        builder.read_gates({{layout.decay_gate, share.whole.value_heads, {share.heads}},
                            {layout.update_gate, share.whole.value_heads, {share.heads}}});
    gates.input_norm = qkvz.input_norm = builder.read_stream_norm(layer.mixer_norm);
    gates_ = builder.store.store_linear(gates);
    qkvz_ = builder.store.store_linear(qkvz);
    heads_ = builder.store.store_delta_net(read_recurrence(builder, layout, share));
    out_ = builder.store.store_linear(builder.read_output(layer, layout.output, share.all_values(),
                                                          share.values, /*bias=*/false));

    builder.state = {.layers = builder.state.layers + 1, .layer = share.own};
    builder.widths.delta_qkvz = qkvz.outputs();
    builder.widths.delta_gates = gates.outputs();
    builder.widths.delta_out = share.values.count;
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

std::unique_ptr<Block> make_block(ModelBuilder& builder, const LayerLayout& layer,
                                  const DeltaNetLayout& delta_net) {
  return std::make_unique<DeltaNet>(builder, layer, delta_net);
}

}  // namespace octavo
