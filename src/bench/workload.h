#pragma once

#include <optional>
#include <vector>

#include "bench/client.h"
#include "bench/timing.h"

namespace octavo::bench {

struct Workload {
  int prompt_tokens = 512;
  int output_tokens = 512;
  int repeats = 4;
  // Rising, without repeats. One stream at a time is always measured.
  std::vector<int> concurrency;
};

// Throws an InputError that names the flags to change.
void check_fit(const Workload& workload, std::optional<int> context_tokens);

// A warm-up, then each level. The first level is one stream at a time. Each prompt starts with its
// own number, counted from `first_number`, so that no prefix cache can help. Throws an InputError.
std::vector<Level> measure_speed(const Target& target, const Workload& workload,
                                 unsigned first_number);

}  // namespace octavo::bench
