// The text that calibrates a model, and the text that judges the result.
#pragma once

#include "engine/engine_options.h"
#include "engine/model_plan.h"
#include "eval/windows.h"
#include "quantize/quantize_options.h"

namespace octavo {

// They share no token of the text.
struct Samples {
  Windows calibration;
  Windows held_out;
};

// From the options' calibration file, or written by the model. Throws an InputError.
Samples make_samples(const EngineOptions& engine, const ModelPlan& plan,
                     const QuantizeOptions& options);

}  // namespace octavo
