#pragma once

#include <memory>

#include "ops/backend.h"
#include "ops/numerics.h"

namespace octavo {

// Every operation as its formula, one row at a time. It is slow, and allocates freely.
std::unique_ptr<Backend> make_ref_backend(const Numerics& numerics);

}  // namespace octavo
