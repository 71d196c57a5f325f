#include "backend/tested_isas.h"

namespace octavo {

std::vector<Isa> tested_isas() { return supported_isas(); }

}  // namespace octavo
