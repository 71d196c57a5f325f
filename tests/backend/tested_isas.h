#pragma once

#include <ostream>
#include <vector>

#include "base/machine.h"

namespace octavo {

std::vector<Isa> tested_isas();

inline void PrintTo(Isa isa, std::ostream* out) { *out << name_of(isa); }

}  // namespace octavo
