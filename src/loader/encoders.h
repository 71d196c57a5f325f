#pragma once

#include <memory>

#include "ops/encoder.h"
#include "ops/numerics.h"

namespace octavo {

// On the CPU, whatever the device of other models is. Throws an InputError.
std::unique_ptr<Encoder> make_encoder(const EncoderSpec& spec, const Numerics& numerics,
                                      int threads);

}  // namespace octavo
