#pragma once

#include <cstdint>
#include <span>

#include "loader/engine_options.h"

namespace octavo {

// Sets the `memory_share_bytes` of models that will run together, beside `other_bytes` of the
// host's memory. Each gets room for its weights, and of the rest of its device in proportion to
// what one context takes. Throws an InputError if the weights alone do not fit.
void share_memory(std::span<EngineOptions* const> models, uint64_t other_bytes);

}  // namespace octavo
