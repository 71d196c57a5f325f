#include "model/blocks/blocks.h"

namespace octavo {

void add_draft_head(ModelBuilder& builder, const DraftHeadLayout& layout, ScratchId embedded,
                    ScratchId outputs) {
  const int size = builder.model.hidden_size;
  builder.all_usually_float = true;
  // The matrix takes both inputs side by side, so its two halves add up.
  const QuantizedTensor joint = builder.read_matrix(layout.joint, size, 2 * size);
  const auto half = [&](int first_column, const NormLayout& norm) {
    return LinearSpec{.parts = {joint.slice({0, size}, {first_column, size})},
                      .input_norm = builder.read_norm(norm, size)};
  };
  builder.add_linear(embedded, half(0, layout.embedding_norm), builder.hidden());
  builder.add_linear(outputs, half(size, layout.output_norm), builder.hidden(),
                     Epilogue::kAddResidual);
  add_layer(builder, layout.layer);
  builder.add_map(builder.hidden(), RowMapSpec::of(builder.read_norm(layout.final_norm, size)),
                  outputs);
}

}  // namespace octavo
