#pragma once

#include <span>

#include "checkpoint/quantized_tensor.h"

namespace octavo::cpu {

// Takes one token's inputs to 8 bits and back. A value that is not finite becomes NaN.
void round_inputs(const InputRounding& rounding, std::span<float> values);

}  // namespace octavo::cpu
