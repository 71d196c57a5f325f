// How fast a device multiplies by weights, where a model spends most of its time. Nothing that a
// driver tells of a device gives that, so it is timed.
#pragma once

#include "base/number_formats.h"
#include "device/probes.h"

namespace octavo {

// The timed layers have this many inputs and outputs, as a model of middle size has.
inline constexpr int kTimedWidth = 4096;

// A GPU's speeds, as multiples of the CPU's.
struct Speedup {
  double decode = 0;
  double prefill = 0;
};

// In int8, where a CPU does best. `threads` are the CPU's.
Speedup measure_speedup(const MakeBackend& gpu, const MakeBackend& cpu, int threads);

}  // namespace octavo
