#pragma once

#include "model/architecture.h"

namespace octavo {

// Its one pair never turns, which is exact, so back ends need no case for a layer without
// positions.
inline RopeConfig no_rope() { return {.rotary_dim = 2, .turned_pairs = 0}; }

RopeSpec make_rope_spec(const RopeConfig& config);

}  // namespace octavo
