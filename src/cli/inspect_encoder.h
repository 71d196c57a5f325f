#pragma once

#include <string>

#include "embed/embedder_plan.h"

namespace octavo {

// What `inspect` prints for a plan that has an encoder. The weights of a folder are checked.
std::string describe_encoder(const EngineOptions& options, const EmbedderPlan& plan, bool as_json);

}  // namespace octavo
