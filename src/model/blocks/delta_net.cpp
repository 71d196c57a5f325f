#include "model/blocks/blocks.h"

namespace octavo {
namespace {

// The whole layer, and this rank's part of it.
struct DeltaNetShare {
  DeltaNetShare(const DeltaNetShape& shape, Shard shard)
      : whole(shape),
        own(whole),
        heads(shard.part_of(whole.value_heads)),
        key_heads(shard.shared_heads_of(whole.key_heads)),
        values(heads.times(whole.value_dim)) {
    own.key_heads = key_heads.count;
    own.value_heads = heads.count;
    const IndexRange queries = key_heads.times(whole.key_dim);
    channels = {queries, queries.after(whole.key_at(0)), values.after(whole.value_at(0))};
  }

  int all_values() const { return whole.value_heads * whole.value_dim; }

  DeltaNetShape whole;
  DeltaNetShape own;
  IndexRange heads;
  IndexRange key_heads;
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
      .output_norm = builder.read_norm(layout.output_norm, whole.value_dim),
      .output_gate = layout.output_activation};
}

using Projections = std::vector<ModelBuilder::Projection>;

// The rows of some value heads, where each key head's have `size` each from `first` on among its
// `stride`.
std::vector<IndexRange> rows_by_key_head(const DeltaNetShare& share, int stride, int first,
                                         int size) {
  const int sharing = share.whole.value_heads / share.whole.key_heads;
  std::vector<IndexRange> rows;
  for (int head = share.heads.first; head < share.heads.first + share.heads.count; ++head) {
    rows.push_back({head / sharing * stride + first + head % sharing * size, size});
  }
  return rows;
}

Projections inputs_of(const DeltaNetLayout& layout, const DeltaNetShare& share) {
  const DeltaNetShape& whole = share.whole;
  if (layout.qkv != layout.output_gate) {
    return {{layout.qkv, whole.channels(), share.channels},
            {layout.output_gate, share.all_values(), {share.values}}};
  }
  const int stride = whole.qkvz_width() / whole.key_heads;
  Projections parts;
  for (const int first : {0, whole.key_dim}) {
    for (int head = 0; head < share.key_heads.count; ++head) {
      parts.push_back({layout.qkv,
                       whole.qkvz_width(),
                       {{(share.key_heads.first + head) * stride + first, whole.key_dim}}});
    }
  }
  for (const int first : {2 * whole.key_dim, whole.key_dim + stride / 2}) {
    parts.push_back(
        {layout.qkv, whole.qkvz_width(), rows_by_key_head(share, stride, first, whole.value_dim)});
  }
  return parts;
}

Projections gates_of(const DeltaNetLayout& layout, const DeltaNetShare& share) {
  const int heads = share.whole.value_heads;
  if (layout.decay_gate != layout.update_gate) {
    return {{layout.decay_gate, heads, {share.heads}}, {layout.update_gate, heads, {share.heads}}};
  }
  const int sharing = heads / share.whole.key_heads;
  return {{layout.decay_gate, 2 * heads, rows_by_key_head(share, 2 * sharing, sharing, 1)},
          {layout.decay_gate, 2 * heads, rows_by_key_head(share, 2 * sharing, 0, 1)}};
}

}  // namespace

void add_block(ModelBuilder& builder, const Branch& branch, const DeltaNetLayout& layout) {
  const DeltaNetShare share(layout.shape, builder.shard);
  const int size = builder.model.hidden_size;
  LinearSpec inputs = builder.read_linear(inputs_of(layout, share), size, /*bias=*/false);
  LinearSpec rates = builder.read_gates(gates_of(layout, share), size);
  rates.input_norm = inputs.input_norm = branch.norm;
  const ScratchId gates = builder.place("delta gates", rates.outputs());
  const ScratchId qkvz = builder.place("delta qkvz", inputs.outputs());
  const ScratchId recalled = builder.place("delta out", share.values.count);

  builder.add_linear(branch.in, rates, gates);
  builder.add_linear(branch.in, inputs, qkvz);
  const std::shared_ptr heads =
      builder.store.store_delta_net(read_recurrence(builder, layout, share));
  builder.calls.emplace_back([=](Backend& backend, const Batch& batch, Scratch& s) {
    backend.delta_net(batch, *heads, s[qkvz], s[gates], s[recalled]);
  });
  builder.add_linear(recalled,
                     read_output(builder, branch.out_scale, layout.output, share.all_values(),
                                 share.values, /*bias=*/false),
                     branch.out, branch.epilogue);
  builder.state = {.layers = builder.state.layers + 1, .layer = share.own};
}

}  // namespace octavo
