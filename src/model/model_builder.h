#pragma once

#include <string>
#include <vector>

#include "checkpoint/model_config.h"
#include "checkpoint/weight_reader.h"
#include "ops/weights.h"

namespace octavo {

// Where blocks get their tensors, and where they put them.
struct ModelBuilder {
  struct Projection {
    std::string module;
    int rows = 0;
  };

  const ModelConfig& config;
  WeightReader& reader;
  WeightStore& store;
  int attention_layers = 0;

  RmsNorm read_norm(const std::string& module, int size) const;
  // One layer from projections that share an input.
  LinearSpec read_linear(const std::vector<Projection>& projections, int inputs, bool bias) const;
};

}  // namespace octavo
