#pragma once

#include "loader/model_report.h"
#include "ops/numerics.h"

namespace octavo {

// From the flags, and the report's architecture and quantization. Throws an InputError if they do
// not suit one another.
Numerics choose_numerics(const NumericsOptions& options, const ModelReport& model);

}  // namespace octavo
