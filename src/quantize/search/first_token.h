// Many trained models raise the first position's hidden state to a huge length in an early layer,
// and cancel that in the last ones. What 8 bits round off on the way can outweigh what is left, so
// the prediction after a text's first token is wrong while all others are good.
#pragma once

#include <vector>

#include "quantize/output/written_weights.h"

namespace octavo {

struct FirstTokenChoice {
  // The groups that have to stay in 16 bits. Most models need none.
  std::vector<ModuleGroup> groups;
  FirstTokenLoss loss;
};

// Runs tokens of the calibration text, each as a text of its own, in the checkpoint's numerics.
// `usual_kl` is what the written weights lose at other positions.
FirstTokenChoice choose_for_first_token(const QuantizeJob& job, const StreamRunner& runner,
                                        const WrittenWeights& weights, double usual_kl);

// The same for finished weights. It only warns.
FirstTokenLoss measure_first_token(const QuantizeJob& job, const StreamRunner& runner,
                                   const std::filesystem::path& folder, double usual_kl);

}  // namespace octavo
