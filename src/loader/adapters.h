#pragma once

#include <vector>

#include "loader/model_plan.h"

namespace octavo {

// Those of the options, which may be downloaded. The plan has its source, its architecture and its
// numerics. Throws an InputError that names an adapter which does not fit.
std::vector<Adapter> read_adapters(const EngineOptions& options, const ModelPlan& plan);

}  // namespace octavo
