// Loops of nothing but multiply-adds on registers.
#pragma once

#include <cstdint>
#include <optional>

#include "base/machine.h"

namespace octavo::bench {

struct PeakLoop {
  // `rounds` is at least 1.
  void (*run)(int64_t rounds);
  int ops_per_round;
};

struct PeakLoops {
  PeakLoop int8;
  PeakLoop fp32;
};

// Empty for Isa::kGeneric.
std::optional<PeakLoops> peak_loops(Isa isa);

}  // namespace octavo::bench
