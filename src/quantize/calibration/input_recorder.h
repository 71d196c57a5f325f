#pragma once

#include <optional>
#include <span>
#include <string>

#include "backend/cpu/context.h"
#include "quantize/calibration/statistics.h"

namespace octavo {

// Calibration runs on the CPU back end, and reads its rows in place.
inline const cpu::HostActivations& host(const Activations& activations) {
  return static_cast<const cpu::HostActivations&>(activations);
}

// Raises each of `maxima` to the magnitude of its value. A NaN wins.
void raise_maxima(std::span<const float> values, float* maxima);

// Returns `values`, or `room` with their norm in it.
std::span<const float> normalized(const Workers& workers, std::span<const float> values,
                                  const std::optional<RmsNorm>& norm, std::span<float> room);

// Later layers normalise the residual stream, so an error that is added to it counts relative to
// its size. Otherwise a few tokens with huge activations would decide everything.
float importance(const Workers& workers, std::span<const float> residual);

// What one row adds to the costlier statistics.
struct RowUse {
  bool gram = false;
  bool example = false;
  float weight = 1;
};

// The shares of all tokens that go into the costlier statistics.
struct ObservedShares {
  double gram = 1;
  double examples = 1;
  // For 4 bits, each expert has its own Gram matrices, of tokens weighed by their routing. And
  // first tokens count for more, since all later ones attend to them.
  bool is_thorough = false;
};

// Draws the uses of one step's tokens, from their places in the whole text.
struct TokenChoice {
  ObservedShares shares;
  uint64_t first = 0;
  int count = 0;
  // Its first row is a sequence's first token.
  bool starts_sequence = false;

  // What a row's inputs are multiplied by.
  float weight_of(const Workers& workers, const Activations* residual, int row) const;
  // `residual` is null unless the site adds to the residual stream.
  std::vector<RowUse> uses(const Workers& workers, const Activations* residual) const;
};

// Adds one site's inputs to its statistics.
class InputRecorder {
 public:
  InputRecorder(Workers& workers, const LinearSpec& spec, InputStatistics& statistics);

  // `uses` has an entry for each row. Throws an InputError if a value is not finite.
  void record(const Activations& in, std::span<const RowUse> uses) const;

 private:
  void add_maxima(const cpu::HostActivations& in) const;

  Workers& workers_;
  InputStatistics& statistics_;
  std::optional<RmsNorm> norm_;
  std::string origin_;
};

}  // namespace octavo
