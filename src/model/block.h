#pragma once

#include <memory>

#include "ops/backend.h"

namespace octavo {

// The activations of one step, shared by all blocks.
struct Scratch {
  std::unique_ptr<Activations> hidden;
  std::unique_ptr<Activations> rope_angles;
  std::unique_ptr<Activations> qkv;
  std::unique_ptr<Activations> attended;
  std::unique_ptr<Activations> mlp;
  std::unique_ptr<Activations> selected;
  std::unique_ptr<Activations> logits;
};

// One residual branch: hidden += f(norm(hidden)).
class Block {
 public:
  virtual ~Block() = default;
  virtual void forward(Backend& backend, const Batch& batch, Scratch& s) const = 0;
};

}  // namespace octavo
