#pragma once

#include "model/families.h"

namespace octavo {

// Qwen3.5's multi-token prediction: one more layer, with its own keys and values, that guesses the
// token after the next from the model's output and the next token.
class DraftHead {
 public:
  explicit DraftHead(ModelBuilder& builder);

  // From s.embedded and s.outputs to s.outputs. Overwrites s.hidden.
  void forward(Backend& backend, const Batch& batch, Scratch& s) const;

 private:
  std::unique_ptr<LinearWeights> from_embedding_;
  std::unique_ptr<LinearWeights> from_output_;
  Blocks blocks_;
  std::unique_ptr<NormWeights> final_norm_;
};

}  // namespace octavo
