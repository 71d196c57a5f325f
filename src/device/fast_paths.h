// The start-up comparison: twins and replays are used only if they agree with the portable
// kernels on the very card.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/gpu/device.h"
#include "device/device_options.h"

namespace octavo {

struct Verdict {
  gpu::FastPath path{};
  std::string name;
  bool enabled = false;
  // It was compared, and found wrong.
  bool failed = false;
  // Why it is off.
  std::string reason;
};

// Gives a verdict for each path, and logs a warning for each that failed. Throws an InputError if
// the device fails, since a process cannot use CUDA again after that.
std::vector<Verdict> enable_fast_paths(Device kind, const std::shared_ptr<gpu::Device>& device,
                                       bool enforce_eager);

}  // namespace octavo
