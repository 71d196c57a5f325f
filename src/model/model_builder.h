#pragma once

#include <string>
#include <vector>

#include "checkpoint/weight_reader.h"
#include "model/block.h"
#include "model/shard.h"

namespace octavo {

// Where blocks get this rank's part of their tensors, where they put it, and what they will need.
struct ModelBuilder {
  struct Projection {
    std::string module;
    int rows = 0;
    // The rows that this rank computes.
    std::vector<IndexRange> own_rows;
  };

  const ModelConfig& config;
  WeightReader& reader;
  WeightStore& store;
  Shard shard;
  // Added to the stored gains of a norm.
  float gain_offset = 0;

  ScratchWidths widths;
  KvCacheShape kv_cache;
  StateShape state;

  RmsNorm read_norm(const std::string& module, int size) const;
  // One layer from projections that share an input.
  LinearSpec read_linear(const std::vector<Projection>& projections, int inputs, bool bias) const;
  // A block's last layer, which gives a partial sum from this rank's part of its inputs.
  LinearSpec read_output(const std::string& module, int inputs, IndexRange own_inputs,
                         bool bias) const;
  // The gate_proj, up_proj and down_proj under `module`, without a norm.
  ExpertSpec read_mlp(const std::string& module, int width, IndexRange own, bool bias) const;
};

// The parts of `values` in these ranges, one after another.
std::vector<float> pick(const std::vector<float>& values, const std::vector<IndexRange>& ranges);

}  // namespace octavo
