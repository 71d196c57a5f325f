#pragma once

#include <memory>

#include "ops/backend.h"
#include "quantize/calibration/input_recorder.h"

namespace octavo {

// A back end for one decoder layer, which passes every call to `inner` and fills `statistics`.
// `inner` is a CPU back end or a mirrored one, whose rows it reads in place.
// It throws an InputError if an activation is not finite.
std::unique_ptr<Backend> make_observer(std::unique_ptr<Backend> inner, Workers& workers,
                                       ObservedShares shares, LayerStatistics& statistics);

}  // namespace octavo
