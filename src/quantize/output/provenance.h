// What it takes to make a checkpoint again.
#pragma once

#include "quantize/quantize_job.h"

namespace octavo {

// It names no path of this machine, and no secret.
Provenance provenance_of(const QuantizeJob& job, const EngineOptions& engine);

// The same for two runs only if they would write the same layers. A budget's amount does not count.
std::string key_of_work(const QuantizeJob& job, const EngineOptions& engine,
                        std::span<const std::filesystem::path> model_files);

}  // namespace octavo
