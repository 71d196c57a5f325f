// What each of a GPU's kernels costs, for a report from a card that we do not have.
#pragma once

#include <map>
#include <span>
#include <string>

#include "device/probes.h"
#include "loader/engine_options.h"

namespace octavo {

class Gpu;

// Over all of a kernel's launches in one step.
struct KernelTime {
  int launches = 0;
  double seconds = 0;
  // Of weights or state, and of multiplying by them. 0 for a kernel that only handles its rows.
  double bytes = 0;
  double operations = 0;
};

// By the kernels' names.
using KernelTimes = std::map<std::string, KernelTime>;

struct KernelProfile {
  // Read and written, in a plain copy.
  double bytes_per_second = 0;
  // In a large, square int8 product.
  double operations_per_second = 0;
  KernelTimes prefill;
  KernelTimes decode;
  // Of that decode step: its launches, those of them that are the layers', and the host's waits.
  int launches = 0;
  int layer_launches = 0;
  int waits = 0;
};

// A prompt and one more token, on the GPU that the options name.
KernelProfile profile_kernels(const EngineOptions& options, int prompt_tokens);

// For each kernel, the largest error of a probe that launches it.
std::map<std::string, double> errors_by_kernel(Gpu& gpu);

}  // namespace octavo
