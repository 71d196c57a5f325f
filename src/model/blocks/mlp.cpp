#include "model/blocks/blocks.h"

namespace octavo {

ExpertSpec read_mlp(const ModelBuilder& builder, double scale, const MlpLayout& mlp, IndexRange own,
                    const std::array<std::optional<StackPlace>, 3>& places) {
  const auto& [gate, up, down] = places;
  const int rows = mlp.first_up_row() + mlp.width;
  ExpertSpec spec = {
      .gate_up = builder.read_linear(
          {{{mlp.gate, gate}, rows, {own}}, {{mlp.up, up}, rows, {own.after(mlp.first_up_row())}}},
          builder.model.hidden_size, mlp.bias),
      .down = read_output(builder, scale, {mlp.down, down}, mlp.width, own, mlp.bias)};
  spec.gate_up.gate = mlp.activation;
  return spec;
}

void add_block(ModelBuilder& builder, const Branch& branch, const MlpLayout& layout) {
  const IndexRange own = builder.shard.part_of(layout.width);
  ExpertSpec spec = read_mlp(builder, branch.out_scale, layout, own);
  spec.gate_up.input_norm = branch.norm;
  const ScratchId inner = builder.place("mlp", own.count);
  builder.add_linear(branch.in, spec.gate_up, inner);
  builder.add_linear(inner, spec.down, branch.out, branch.epilogue);
}

}  // namespace octavo
