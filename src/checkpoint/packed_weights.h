// Matrices whose 4-bit or 8-bit codes are packed into 32-bit words, lowest bits first.
#pragma once

#include "checkpoint/quantization_config.h"
#include "checkpoint/safetensors.h"

namespace octavo {

enum class Packing {
  // Codes [row][column / n], scales [row][group], zero points [row / n][group].
  kCompressedTensors,
  // Codes [column / n][row], scales [group][row], zero points [group][row / n].
  kGptq,
  // As that, but the codes are [column][row / n].
  kAwq,
};

struct PackedTensors {
  Packing packing;
  const NamedTensor& codes;
  const NamedTensor& scales;
  // These two may be null. The second has each column's group.
  const NamedTensor* zero_points;
  const NamedTensor* column_groups;
};

// Throws an InputError that names the tensor. It reads no codes yet.
QuantizedTensor read_packed(const PackedTensors& tensors, const QuantizationConfig& config,
                            int rows, int columns);

}  // namespace octavo
