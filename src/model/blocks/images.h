// How images enter a decoder. The host changes the few rows concerned, so every back end has it,
// and the other rows of the step keep their bits.
#pragma once

#include <array>
#include <vector>

#include "model/blocks/model_builder.h"

namespace octavo {

// After the embedding.
void add_image_values(ModelBuilder& builder, ScratchId embedded);

// After Backend::rope_angles. `image_pairs` is RopeConfig's.
void place_image_angles(Backend& backend, const Batch& batch, const RopeSpec& rope,
                        std::array<int, 2> image_pairs, Activations& angles,
                        std::vector<float>& staging);

}  // namespace octavo
