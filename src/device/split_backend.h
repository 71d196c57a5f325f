#pragma once

#include <memory>

#include "device/device_options.h"
#include "ops/backend.h"

namespace octavo {

// A model on a GPU, with a share of it on the CPU. Each operation runs where its weights are, and
// its inputs are brought there. All weights are stored before the caches are allocated.
std::unique_ptr<Backend> make_split_backend(std::unique_ptr<Backend> gpu,
                                            std::unique_ptr<Backend> cpu, CpuShare share);

}  // namespace octavo
