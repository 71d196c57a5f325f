#include "model/model_builder.h"

namespace octavo {

RmsNorm ModelBuilder::read_norm(const std::string& module, int size) const {
  RmsNorm norm = {.gains = reader.vector(module + ".weight", size), .epsilon = config.rms_norm_eps};
  for (float& gain : norm.gains) gain += gain_offset;
  return norm;
}

LinearSpec ModelBuilder::read_linear(const std::vector<Projection>& projections, int inputs,
                                     bool bias) const {
  LinearSpec spec;
  for (const auto& [module, rows, own_rows] : projections) {
    const QuantizedTensor whole = reader.matrix(module, rows, inputs);
    for (const IndexRange range : own_rows) spec.parts.push_back(whole.slice(range, {0, inputs}));
    if (!bias) continue;
    const std::vector<float> values = pick(reader.vector(module + ".bias", rows), own_rows);
    spec.bias.insert(spec.bias.end(), values.begin(), values.end());
  }
  return spec;
}

LinearSpec ModelBuilder::read_output(const std::string& module, int inputs, IndexRange own_inputs,
                                     bool bias) const {
  const int rows = config.hidden_size;
  LinearSpec spec = {.parts = {reader.matrix(module, rows, inputs).slice({0, rows}, own_inputs)}};
  if (bias && shard.rank == 0) spec.bias = reader.vector(module + ".bias", rows);
  return spec;
}

ExpertSpec ModelBuilder::read_mlp(const std::string& module, int width, IndexRange own,
                                  bool bias) const {
  ExpertSpec spec = {.gate_up = read_linear({{module + ".gate_proj", width, {own}},
                                             {module + ".up_proj", width, {own}}},
                                            config.hidden_size, bias),
                     .down = read_output(module + ".down_proj", width, own, bias)};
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
