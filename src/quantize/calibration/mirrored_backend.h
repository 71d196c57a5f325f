#pragma once

#include <memory>

#include "ops/backend.h"

namespace octavo {

// Runs on `inner`, and copies each result back. Its activations are the CPU back end's kind, so
// that an observer can read their rows in place.
std::unique_ptr<Backend> make_mirrored_backend(std::unique_ptr<Backend> inner);

}  // namespace octavo
