#pragma once

#include "checkpoint/model_config.h"
#include "ops/weights.h"

namespace octavo {

RopeSpec make_rope_spec(const RopeConfig& config);

}  // namespace octavo
