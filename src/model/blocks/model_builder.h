#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/weight_reader.h"
#include "model/adapter.h"
#include "model/architecture.h"
#include "model/blocks/calls.h"
#include "model/shard.h"

namespace octavo {

// A piece of a model, for work that holds one piece in memory at a time.
struct ModelPart {
  bool embedding = false;
  int first_layer = 0;
  int layers = 0;
  bool head = false;
  bool draft_head = false;
};

struct PlaceShape {
  std::string name;
  int width = 0;
  // It has kMaxLogitRows rows, and not one for each token of a step.
  bool for_logits = false;

  bool operator==(const PlaceShape&) const = default;
};

// Where blocks get this rank's part of their tensors, where they put it, and what they will need.
//
// Scales cost a step nothing. The embedding's is never applied: the residual stream is kept that
// many times smaller, and what reads it or adds to it makes up for that.
struct ModelBuilder {
  struct Projection {
    MatrixName name;
    int rows = 0;
    // The rows that this rank computes.
    std::vector<IndexRange> own_rows = {{0, rows}};
    double scale = 1;
  };

  const Architecture& model;
  WeightReader& reader;
  WeightStore& store;
  Shard shard;
  ModelPart part;
  std::span<const Adapter> adapters;
  // Set while the draft head is read, which recipes leave unquantized.
  bool all_usually_float = false;
  // Set while the calls before the head are added.
  bool for_logits = false;

  std::vector<PlaceShape> places;
  int looked_up_width = 0;
  KvCacheShape kv_cache;
  KvCacheShape window_cache;
  StateShape state;
  // For each layer of this part that lends its keys and values, its place in their cache.
  std::map<std::string, int> lenders;
  BackendCalls calls;
  // Those whose angles `calls` computes.
  std::vector<RopeConfig> ropes;

  // Blocks that ask for the same name and width share a place.
  ScratchId place(std::string name, int width);
  ScratchId hidden() { return place("hidden", model.stream_width()); }
  ScratchId lent() { return place("lent", model.passed_width() - model.stream_width()); }
  ScratchId angles_of(const RopeConfig& rope);

  void add_linear(ScratchId in, const LinearSpec& spec, ScratchId out,
                  Epilogue epilogue = Epilogue::kStore);
  void add_map(ScratchId in, const RowMapSpec& spec, ScratchId out,
               std::optional<ScratchId> other = {});
  void add_copy(ScratchId in, IndexRange columns, ScratchId out, int first_column);
  // fill(batch, row, values) makes each row on the host.
  using Lookup = std::function<void(const Batch& batch, int row, std::span<float> values)>;
  void add_lookup(Lookup fill, ScratchId out);
  // Starts another list.
  BackendCalls take_calls();

  QuantizedTensor read_matrix(MatrixName name, int rows, int columns) const;
  RmsNorm read_norm(const NormLayout& norm, int size, double scale = 1) const;
  // One on the residual stream.
  RmsNorm read_stream_norm(const NormLayout& norm, double scale = 1) const;
  // One layer from projections of the same input.
  LinearSpec read_linear(const std::vector<Projection>& projections, int inputs, bool bias) const;
  LinearSpec read_gates(std::vector<Projection> projections, int inputs) const;
};

// The parts of `values` in these ranges, one after another.
std::vector<float> pick(const std::vector<float>& values, const std::vector<IndexRange>& ranges);

}  // namespace octavo
