#pragma once

#include <memory>

#include "embed/embedder_plan.h"
#include "engine/service.h"

namespace octavo {

// Loads an encoder, and starts the thread that feeds it. Each request gets one update, with the
// pooled vector or with the head's one number. Its tokens must be in range, and few enough.
std::unique_ptr<Service> start_encoder(const EngineOptions& options, const EmbedderPlan& plan);

}  // namespace octavo
