// A forward pass is a list of calls to the back end, on activations that all blocks share.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ops/backend.h"

namespace octavo {

// Logits are made for this many rows at a time, since a row can take a megabyte.
inline constexpr int kMaxLogitRows = 32;

// Which of a Scratch's activations.
enum class ScratchId : int {};

struct Scratch {
  std::vector<std::unique_ptr<Activations>> places;
  // These are among the places, or null. `hidden` is the residual stream.
  Activations* hidden = nullptr;
  Activations* selected = nullptr;
  // What the draft head goes on from.
  Activations* outputs = nullptr;
  // In a part of a model: the keys and values that its layers lend or borrow.
  Activations* lent = nullptr;
  std::unique_ptr<Activations> logits;
  // Rows that the host makes or changes, on their way to the back end.
  std::vector<float> looked_up;

  Activations& operator[](ScratchId place) const { return *places[static_cast<size_t>(place)]; }
};

using BackendCall = std::function<void(Backend& backend, const Batch& batch, Scratch& s)>;
using BackendCalls = std::vector<BackendCall>;

}  // namespace octavo
