// The ceilings that this machine puts on any engine.
#pragma once

#include <optional>

#include "base/machine.h"
#include "ops/costs.h"

namespace octavo::bench {

struct ArithmeticRates {
  double int8_gop_s = 0;
  double float_gflop_s = 0;
};

struct MachineLimits {
  double read_gb_s = 0;
  // Empty for Isa::kGeneric, where the compiler chooses the instructions.
  std::optional<ArithmeticRates> arithmetic;
};

// Takes a second or two. Each figure is the best of several passes, since noise only slows.
MachineLimits measure_limits(Isa isa, int threads);

struct RequestSize {
  double prompt_tokens = 0;
  double output_tokens = 0;
};

// The mean over a request's output.
double decode_bytes_per_token(const TokenCost& cost, RequestSize size);
// What the arithmetic of a whole request takes at those rates.
double arithmetic_seconds(const TokenCost& cost, RequestSize size, ArithmeticRates rates);

}  // namespace octavo::bench
