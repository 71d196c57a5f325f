#include "model/blocks/model_builder.h"

namespace octavo {
namespace {

void append_scaled(const std::vector<float>& values, double scale, std::vector<float>& all) {
  for (const float value : values) all.push_back(static_cast<float>(value * scale));
}

}  // namespace

void ModelBuilder::add_layer(const LayerLayout& layer, Blocks& blocks) {
  const auto add = [&](const auto& part) { blocks.push_back(make_block(*this, layer, part)); };
  std::visit(add, layer.mixer);
  std::visit(add, layer.feed_forward);
}

QuantizedTensor ModelBuilder::read_matrix(MatrixName name, int rows, int columns) const {
  name.usually_float |= all_usually_float;
  return reader.matrix(name, rows, columns);
}

RmsNorm ModelBuilder::read_norm(const NormLayout& norm, int size) const {
  RmsNorm values = {.gains = reader.vector(norm.gains, size), .epsilon = norm.epsilon};
  for (float& gain : values.gains) gain += norm.gain_offset;
  return values;
}

RmsNorm ModelBuilder::read_stream_norm(const NormLayout& norm) const {
  RmsNorm values = read_norm(norm, model.hidden_size);
  values.epsilon /= static_cast<float>(model.embedding_scale * model.embedding_scale);
  return values;
}

LinearSpec ModelBuilder::read_linear(const std::vector<Projection>& projections, bool bias) const {
  const int inputs = model.hidden_size;
  LinearSpec spec;
  for (const auto& [name, rows, own_rows, scale] : projections) {
    const QuantizedTensor whole = read_matrix(name, rows, inputs);
    for (const IndexRange range : own_rows) {
      spec.parts.push_back(whole.slice(range, {0, inputs}));
      spec.part_scales.push_back(static_cast<float>(scale));
    }
    if (!bias) continue;
    append_scaled(pick(reader.vector({name.module + ".bias", 0}, rows), own_rows), scale,
                  spec.bias);
  }
  return spec;
}

LinearSpec ModelBuilder::read_gates(std::vector<Projection> projections) const {
  for (Projection& projection : projections) projection.name.never_zero = false;
  LinearSpec spec = read_linear(projections, /*bias=*/false);
  spec.role = LinearSpec::Role::kGate;
  return spec;
}

LinearSpec ModelBuilder::read_output(const LayerLayout& layer, MatrixName name, int inputs,
                                     IndexRange own_inputs, bool bias) const {
  const int rows = model.hidden_size;
  name.never_zero = false;
  const double scale = layer.residual_scale / model.embedding_scale;
  LinearSpec spec = {.parts = {read_matrix(name, rows, inputs).slice({0, rows}, own_inputs)},
                     .part_scales = {static_cast<float>(scale)}};
  if (bias && shard.rank == 0) {
    append_scaled(reader.vector({name.module + ".bias", 0}, rows), scale, spec.bias);
  }
  return spec;
}

ExpertSpec ModelBuilder::read_mlp(const LayerLayout& layer, const MlpLayout& mlp, IndexRange own,
                                  const std::array<std::optional<StackPlace>, 3>& places) const {
  const auto& [gate, up, down] = places;
  ExpertSpec spec = {
      .gate_up = read_linear(
          {{{mlp.gate, gate}, mlp.width, {own}}, {{mlp.up, up}, mlp.width, {own}}}, mlp.bias),
      .down = read_output(layer, {mlp.down, down}, mlp.width, own, mlp.bias)};
  spec.gate_up.swiglu = true;
  return spec;
}

std::vector<float> pick(const std::vector<float>& values, const std::vector<IndexRange>& ranges) {
  std::vector<float> picked;
  for (const auto [first, count] : ranges) {
    picked.insert(picked.end(), values.begin() + first, values.begin() + first + count);
  }
  return picked;
}

}  // namespace octavo
