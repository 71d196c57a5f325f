// The values of a checkpoint's small tensors: gains, biases, scales and zero points. Each function
// throws an InputError that names the file and the tensor.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "checkpoint/safetensors.h"

namespace octavo {

void check_shape(const NamedTensor& entry, const std::vector<uint64_t>& expected);

std::vector<float> read_finite_floats(const NamedTensor& entry);
std::vector<int64_t> read_integers(const NamedTensor& entry);
void require_words(const NamedTensor& entry);
std::vector<uint32_t> read_words(const NamedTensor& entry);

inline constexpr float kLargestScale = std::numeric_limits<float>::max() / kFloat8Max;
// A row of zeros may have a scale of zero.
std::vector<float> read_scales(const NamedTensor& entry, float least = 0);
// One for each head, also where they share one.
std::vector<float> read_head_scales(const NamedTensor& entry, int kv_heads);
// Empty if calibration never reached the layer.
std::optional<float> read_input_scale(const NamedTensor& entry);

// Unless it is all zeros.
void refuse_zero_point(const NamedTensor& entry);

}  // namespace octavo
