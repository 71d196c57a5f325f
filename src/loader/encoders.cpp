#include "loader/encoders.h"

#include "backend/cpu/cpu_encoder.h"

namespace octavo {

std::unique_ptr<Encoder> make_encoder(const EncoderSpec& spec, const Numerics& numerics,
                                      int threads) {
  return make_cpu_encoder(spec, numerics, selected_isa(), threads);
}

}  // namespace octavo
