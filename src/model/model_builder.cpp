#include "model/model_builder.h"

namespace octavo {

RmsNorm ModelBuilder::read_norm(const std::string& module, int size) const {
  return {.gains = reader.vector(module + ".weight", size), .epsilon = config.rms_norm_eps};
}

LinearSpec ModelBuilder::read_linear(const std::vector<Projection>& projections, int inputs,
                                     bool bias) const {
  LinearSpec spec;
  for (const auto& [module, rows] : projections) {
    spec.parts.push_back(reader.matrix(module, rows, inputs));
    if (!bias) continue;
    const std::vector<float> values = reader.vector(module + ".bias", rows);
    spec.bias.insert(spec.bias.end(), values.begin(), values.end());
  }
  return spec;
}

}  // namespace octavo
