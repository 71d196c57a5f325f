#pragma once

#include <memory>

#include "base/machine.h"
#include "ops/backend.h"
#include "ops/numerics.h"

namespace octavo {

std::unique_ptr<Backend> make_cpu_backend(const Numerics& numerics, Isa isa, int threads);

}  // namespace octavo
