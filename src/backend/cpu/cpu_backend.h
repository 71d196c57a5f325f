#pragma once

#include <filesystem>
#include <memory>

#include "base/machine.h"
#include "ops/backend.h"
#include "ops/numerics.h"

namespace octavo {

// With a `weights_folder`, packed weights lie in scratch files there, and not in anonymous memory.
std::unique_ptr<Backend> make_cpu_backend(const Numerics& numerics, Isa isa, int threads,
                                          const std::filesystem::path& weights_folder = {});

}  // namespace octavo
