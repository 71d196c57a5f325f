#include "backend/conformance.h"

namespace octavo {

std::vector<Isa> tested_isas() { return supported_isas(); }

}  // namespace octavo
