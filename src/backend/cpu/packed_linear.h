#pragma once

#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "backend/cpu/context.h"
#include "ops/numerics.h"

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

// A linear layer in groups of kGroupRows rows, padded with zeros. With SwiGLU a group is 16 gate
// rows and then their 16 up rows, so that one task makes 16 finished outputs.
//
// An int8 group is rotated and laid out as int8_kernel.h says. A float group is [column][row].
struct PackedLinear : LinearWeights {
  DType dtype = DType::kInt8;
  int inputs = 0;
  int padded_inputs = 0;
  int outputs = 0;
  int groups = 0;
  bool swiglu = false;
  std::byte* weights = nullptr;
  // These two have an entry for each packed row, or none.
  std::vector<float> scales;
  std::vector<float> bias;
  std::optional<RmsNorm> input_norm;
  std::optional<InputRounding> input_rounding;
  std::optional<QuantizedTensor> rescoring_rows;

  size_t group_bytes() const { return size_of(dtype) * kGroupRows * padded_inputs; }
  std::byte* group(int index) const { return weights + index * group_bytes(); }
  int outputs_per_group() const { return swiglu ? kPanelRows : kGroupRows; }
};

std::unique_ptr<PackedLinear> pack_linear(const Context& context, const LinearSpec& spec,
                                          const Numerics& numerics, WeightArena& arena);

}  // namespace octavo::cpu
