#pragma once

#include "loader/model_text.h"
#include "quantize/output/report.h"

namespace octavo {

// The few places of the held-out text where the two models' predictions differ most, worst first.
std::vector<Passage> find_passages(const Tokenizer& tokenizer, const Windows& held_out,
                                   const Score& original, const Score& quantized);

}  // namespace octavo
