#pragma once

#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "backend/cpu/adapters.h"
#include "backend/cpu/context.h"
#include "ops/numerics.h"
#include "ops/peak_columns.h"

namespace octavo::cpu {

// Huge pages for weights, handed out in order, so that a step reads memory from start to end.
class WeightArena {
 public:
  // With a folder, the pages are those of scratch files there.
  explicit WeightArena(std::filesystem::path folder = {}) : folder_(std::move(folder)) {}

  std::byte* allocate(size_t size_bytes);

 private:
  std::filesystem::path folder_;
  std::vector<MemoryBlock> blocks_;
  size_t used_bytes_ = 0;
};

// A linear layer in groups of kGroupRows rows, padded with zeros. With a gate a group is 16 gate
// rows and then their 16 up rows, so that one task makes 16 finished outputs.
//
// An int8 group is its rows' scales, then its marks and rotated values as int8_kernel.h says. An
// int4 group is as int4_kernel.h says, and a float group is [column][row].
struct PackedLinear : LinearWeights {
  // Sets all but `weights`, which a Packer fills once they have their memory.
  PackedLinear(const LinearSpec& spec, const Numerics& numerics);

  DType dtype;
  int inputs;
  int padded_inputs;
  int outputs;
  Activation gate;
  bool spares_first_rows;
  int groups;
  std::byte* weights = nullptr;
  // For ReadAhead.
  int number = 0;
  // These two have an entry for each packed row, or none. An integer layer's own scales hold the
  // second.
  std::vector<float> bias;
  std::vector<float> float_scales;
  // For kInt4.
  Int4Format int4;
  std::vector<int32_t> input_order;
  std::optional<RmsNorm> input_norm;
  std::optional<InputRounding> input_rounding;
  std::optional<QuantizedTensor> rescoring_rows;
  // To be set before packing. Experts have none: finding them would read each expert twice.
  PeakColumns peak_columns;
  PackedAdapters adapters;

  int outputs_per_group() const { return gate != Activation::kNone ? kPanelRows : kGroupRows; }
  size_t header_bytes() const {
    return dtype == DType::kInt8 ? sizeof(float) * kGroupRows + mark_bytes(padded_inputs) : 0;
  }
  size_t group_bytes() const {
    if (dtype == DType::kInt4) return kGroupRows * (sizeof(float) + int4.row_bytes());
    return header_bytes() + size_of(dtype) * kGroupRows * padded_inputs;
  }
  size_t size_bytes() const { return group_bytes() * groups; }
  float* scales(int group) const {
    return reinterpret_cast<float*>(weights + group * group_bytes());
  }
  uint8_t* marks(int group) const { return reinterpret_cast<uint8_t*>(scales(group) + kGroupRows); }
  std::byte* values(int group) const { return weights + group * group_bytes() + header_bytes(); }
  // The row of the joined parts that goes to a packed row, or -1 for padding.
  int source_row(int packed_row) const;
};

}  // namespace octavo::cpu
