#pragma once

#include <memory>

#include "base/machine.h"
#include "ops/encoder.h"
#include "ops/numerics.h"

namespace octavo {

// Throws an InputError for weights that are not finite.
std::unique_ptr<Encoder> make_cpu_encoder(const EncoderSpec& spec, const Numerics& numerics,
                                          Isa isa, int threads);

}  // namespace octavo
