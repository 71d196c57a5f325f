#pragma once

#include <cstdint>
#include <span>

#include "ops/backend.h"

namespace octavo {

// Sets the logits whose bits are clear to minus infinity. An empty mask changes nothing.
void apply_mask(std::span<const uint32_t> mask, std::span<float> logits);

// Applies biases, then the repetition penalty (over prompt and output), then the frequency and
// presence penalties (over the output), as vLLM does. Tokens that are banned or not allowed
// become minus infinity.
//
// `counts` is scratch with an entry for each token. It must be zero, and is left so.
void adjust_logits(const SampleRow& row, std::span<float> logits, std::span<int32_t> counts);

}  // namespace octavo
