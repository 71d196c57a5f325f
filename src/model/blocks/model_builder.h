#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/weight_reader.h"
#include "model/architecture.h"
#include "model/blocks/block.h"
#include "model/shard.h"

namespace octavo {

// Where blocks get this rank's part of their tensors, where they put it, and what they will need.
//
// Scales cost a step nothing. The embedding's is never applied: the residual stream is kept that
// many times smaller, and what reads it or adds to it makes up for that.
struct ModelBuilder {
  struct Projection {
    MatrixName name;
    int rows = 0;
    // The rows that this rank computes.
    std::vector<IndexRange> own_rows;
    double scale = 1;
  };

  const Architecture& model;
  WeightReader& reader;
  WeightStore& store;
  Shard shard;
  // Set while the draft head is read, which recipes leave unquantized.
  bool all_usually_float = false;

  ScratchWidths widths;
  KvCacheShape kv_cache;
  StateShape state;
  // Each is there once.
  std::vector<RopeConfig> ropes;

  // Appends the layer's two blocks.
  void add_layer(const LayerLayout& layer, Blocks& blocks);

  QuantizedTensor read_matrix(MatrixName name, int rows, int columns) const;
  RmsNorm read_norm(const NormLayout& norm, int size) const;
  // One on the residual stream.
  RmsNorm read_stream_norm(const NormLayout& norm) const;
  // One layer from projections of the normed stream.
  LinearSpec read_linear(const std::vector<Projection>& projections, bool bias) const;
  LinearSpec read_gates(std::vector<Projection> projections) const;
  // A block's last layer, which gives a partial sum from this rank's part of its inputs.
  LinearSpec read_output(const LayerLayout& layer, MatrixName name, int inputs,
                         IndexRange own_inputs, bool bias) const;
  // Without a norm. `places` are those of its gate, up and down in stacks of experts.
  ExpertSpec read_mlp(const LayerLayout& layer, const MlpLayout& mlp, IndexRange own,
                      const std::array<std::optional<StackPlace>, 3>& places = {}) const;
};

std::unique_ptr<Block> make_block(ModelBuilder& builder, const LayerLayout& layer,
                                  const AttentionLayout& attention);
std::unique_ptr<Block> make_block(ModelBuilder& builder, const LayerLayout& layer,
                                  const DeltaNetLayout& delta_net);
std::unique_ptr<Block> make_block(ModelBuilder& builder, const LayerLayout& layer,
                                  const MlpLayout& mlp);
std::unique_ptr<Block> make_block(ModelBuilder& builder, const LayerLayout& layer,
                                  const ExpertsLayout& experts);

// The parts of `values` in these ranges, one after another.
std::vector<float> pick(const std::vector<float>& values, const std::vector<IndexRange>& ranges);

}  // namespace octavo
