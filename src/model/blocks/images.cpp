#include "model/blocks/images.h"

#include <algorithm>
#include <cmath>

namespace octavo {

void add_image_values(ModelBuilder& builder, ScratchId embedded) {
  OCTAVO_CHECK(builder.model.embedding_scale == 1);
  const size_t width = builder.model.hidden_size;
  builder.calls.emplace_back([=](Backend& backend, const Batch& batch, Scratch& s) {
    if (batch.image_rows.empty()) return;
    s.looked_up.resize(batch.rows() * width);
    backend.read(s[embedded], s.looked_up);
    for (size_t i = 0; i < batch.image_rows.size(); ++i)
      std::copy_n(&batch.image_values[i * width], width, &s.looked_up[batch.image_rows[i] * width]);
    backend.write(s.looked_up, s[embedded]);
  });
}

void place_image_angles(Backend& backend, const Batch& batch, const RopeSpec& rope,
                        std::array<int, 2> image_pairs, Activations& angles,
                        std::vector<float>& staging) {
  if (batch.placed_rows.empty()) return;
  const size_t pairs = rope.frequencies.size();
  staging.resize(2 * pairs * batch.rows());
  backend.read(angles, staging);
  for (const auto& [row, positions] : batch.placed_rows) {
    float* const cosines = &staging[2 * pairs * row];
    for (size_t pair = 0; pair < pairs; ++pair) {
      size_t axis = pair % positions.size();
      if (axis > 0 && std::cmp_greater_equal(pair / positions.size(), image_pairs[axis - 1]))
        axis = 0;
      const float angle = static_cast<float>(positions[axis]) * rope.frequencies[pair];
      cosines[pair] = std::cos(angle) * rope.gain;
      cosines[pairs + pair] = std::sin(angle) * rope.gain;
    }
  }
  backend.write(staging, angles);
}

}  // namespace octavo
