// How a layer's blocks read the residual stream and add to it.
#include "model/blocks/blocks.h"

namespace octavo {
namespace {

// The low-rank part of the gates that read the streams, and then those that add to them.
ScratchId place_of_gates(ModelBuilder& builder, const StreamGatesLayout& layout) {
  return builder.place("stream gates",
                       layout.rank + (layout.inject.empty() ? 0 : builder.model.streams));
}

// streams += 2 * sigmoid(inject(normed) / count) * result
void add_to_streams(ModelBuilder& builder, const StreamGatesLayout& layout, ScratchId result) {
  builder.add_map(place_of_gates(builder, layout),
                  {.groups = builder.model.streams,
                   .width = builder.model.hidden_size,
                   .in = {layout.rank, Operand::Spread::kPerGroup},
                   .activation = Activation::kSigmoid,
                   .other = {0, Operand::Spread::kPerColumn},
                   .scale = 2,
                   .kept = 1},
                  builder.hidden(), result);
}

template <class AnyBlock>
void add_branch(ModelBuilder& builder, const BranchLayout& layout, double scale,
                const AnyBlock& block) {
  const Architecture& model = builder.model;
  // Only a norm makes up for the embedding's scale.
  OCTAVO_CHECK(layout.norm || model.embedding_scale == 1);
  scale /= model.embedding_scale;
  Branch branch = {.in = builder.hidden(),
                   .out = builder.hidden(),
                   .epilogue = Epilogue::kAddResidual,
                   .out_scale = scale};
  if (layout.norm) branch.norm = builder.read_stream_norm(*layout.norm);
  if (layout.stream_gates) branch.in = add_stream_mean(builder, *layout.stream_gates, branch.in);
  if (layout.post_norm || layout.stream_gates) {
    branch.out = builder.place("result", model.hidden_size);
    branch.epilogue = Epilogue::kStoreSum;
  }
  if (layout.post_norm) branch.out_scale = 1;
  std::visit([&](const auto& part) { add_block(builder, branch, part); }, block);

  if (layout.stream_gates) add_to_streams(builder, *layout.stream_gates, branch.out);
  if (!layout.post_norm) return;
  RowMapSpec add = RowMapSpec::of(builder.read_norm(*layout.post_norm, model.hidden_size, scale));
  add.kept = 1;
  builder.add_map(branch.out, add, builder.hidden());
}

}  // namespace

// The mean of normed * sigmoid(up(silu(down(normed) / count))), where each stream is normed alone.
ScratchId add_stream_mean(ModelBuilder& builder, const StreamGatesLayout& layout,
                          ScratchId streams) {
  const int count = builder.model.streams;
  const int width = builder.model.stream_width();
  const ScratchId normed = builder.place("normed streams", width);
  builder.add_map(streams, RowMapSpec::of(builder.read_stream_norm(layout.norm), count), normed);

  std::vector<ModelBuilder::Projection> projections = {
      {.name = MatrixName::of_floats(layout.down), .rows = layout.rank, .scale = 1.0 / count}};
  if (!layout.inject.empty()) {
    projections.push_back(
        {.name = MatrixName::of_floats(layout.inject), .rows = count, .scale = 1.0 / count});
  }
  const ScratchId low = place_of_gates(builder, layout);
  builder.add_linear(normed, builder.read_gates(projections, width), low);
  const ScratchId activated = builder.place("activated gates", layout.rank);
  builder.add_map(low, {.width = layout.rank, .activation = Activation::kSilu}, activated);
  const ScratchId gates = builder.place("wide gates", width);
  builder.add_linear(activated,
                     builder.read_gates({{MatrixName::of_floats(layout.up), width}}, layout.rank),
                     gates);

  const ScratchId mean = builder.place("mean of streams", builder.model.hidden_size);
  builder.add_map(gates,
                  {.groups = count,
                   .width = builder.model.hidden_size,
                   .activation = Activation::kSigmoid,
                   .scale = 1 / static_cast<float>(count),
                   .out = {0, Operand::Spread::kPerColumn}},
                  mean, normed);
  return mean;
}

LinearSpec read_output(const ModelBuilder& builder, double scale, MatrixName name, int inputs,
                       IndexRange own_inputs, bool bias) {
  name.never_zero = false;
  LinearSpec spec = builder.read_linear(
      {{.name = std::move(name), .rows = builder.model.hidden_size, .scale = scale}}, inputs,
      bias && builder.shard.rank == 0);
  spec.parts.front() = spec.parts.front().slice({0, spec.rows()}, own_inputs);
  for (AdapterTerm& term : spec.adapters)
    term.down = term.down.slice({0, term.down.rows}, own_inputs);
  return spec;
}

void add_layer(ModelBuilder& builder, const LayerLayout& layer) {
  if (layer.ngrams) add_ngrams(builder, *layer.ngrams);
  add_branch(builder, layer.mixer_branch, layer.residual_scale, layer.mixer);
  add_branch(builder, layer.feed_forward_branch, layer.residual_scale, layer.feed_forward);
  if (layer.own_input) add_own_input(builder, *layer.own_input);
  if (layer.output_scale.empty()) return;
  const float scale = builder.reader.vector(layer.output_scale, 1).front();
  builder.add_map(builder.hidden(), {.width = builder.model.stream_width(), .scale = scale},
                  builder.hidden());
}

}  // namespace octavo
