#pragma once

#include "checkpoint/checkpoint_writer.h"
#include "checkpoint/model_config.h"
#include "quantize/quantize_options.h"

namespace octavo {

// What the options mean for this model. Throws an InputError if a glob excludes nothing, or if
// together they exclude everything.
CheckpointFormat choose_format(const ModelConfig& config, const QuantizeOptions& options);

}  // namespace octavo
