// An input of its own for each layer, which depends on the token alone.
#include <cmath>
#include <numbers>

#include "model/blocks/blocks.h"

namespace octavo {
namespace {

ScratchId place_of_inputs(ModelBuilder& builder) {
  return builder.place("layer inputs", builder.part.layers * builder.model.layer_inputs->width);
}

}  // namespace

// (table[token] * sqrt(width) + norm(projection(embedding) / sqrt(hidden size))) / sqrt(2)
void add_layer_inputs(ModelBuilder& builder, const LayerInputsLayout& layout, ScratchId embedded) {
  const Architecture& model = builder.model;
  const int all = model.layer_count() * layout.width;
  const IndexRange own =
      IndexRange{builder.part.first_layer, builder.part.layers}.times(layout.width);
  const QuantizedTensor table =
      builder.read_matrix(MatrixName::of_table(layout.table), layout.table_rows, all)
          .slice({0, layout.table_rows}, own);
  const ScratchId inputs = place_of_inputs(builder);
  builder.add_lookup(
      [table](const Batch& batch, int row, std::span<float> values) {
        table.read_row(batch.tokens[row], values);
        if (row + 1 == batch.rows()) table.require_unchanged();
      },
      inputs);

  const ScratchId projected = builder.place("projected layer inputs", own.count);
  const double scale = model.embedding_scale / std::sqrt(model.hidden_size);
  builder.add_linear(
      embedded,
      builder.read_gates({{MatrixName::of_floats(layout.projection), all, {own}, scale}},
                         model.hidden_size),
      projected);
  RmsNorm norm = builder.read_norm(layout.norm, layout.width, 1 / std::numbers::sqrt2);
  norm.gains = pick(norm.gains, std::vector(builder.part.layers, IndexRange{0, layout.width}));
  RowMapSpec add = RowMapSpec::of(norm, builder.part.layers);
  add.kept = static_cast<float>(std::sqrt(layout.width / 2.0));
  builder.add_map(projected, add, inputs);
}

void add_own_input(ModelBuilder& builder, const OwnInputLayout& layout) {
  const Architecture& model = builder.model;
  const int width = model.layer_inputs->width;
  const ScratchId gated = builder.place("own input", width);
  builder.add_linear(builder.hidden(),
                     builder.read_gates({{.name = MatrixName::of_floats(layout.gate),
                                          .rows = width,
                                          .scale = model.embedding_scale}},
                                        model.hidden_size),
                     gated);
  builder.add_map(gated,
                  {.width = width,
                   .activation = Activation::kGelu,
                   .other = {(layout.layer - builder.part.first_layer) * width}},
                  gated, place_of_inputs(builder));
  const ScratchId result = builder.place("result", model.hidden_size);
  builder.add_linear(
      gated,
      builder.read_gates({{MatrixName::of_floats(layout.projection), model.hidden_size}}, width),
      result);
  RowMapSpec add = RowMapSpec::of(
      builder.read_norm(layout.post_norm, model.hidden_size, 1 / model.embedding_scale));
  add.kept = 1;
  builder.add_map(result, add, builder.hidden());
}

}  // namespace octavo
