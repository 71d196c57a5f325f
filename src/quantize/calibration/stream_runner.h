#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "base/progress.h"
#include "checkpoint/checkpoint_writer.h"
#include "device/devices.h"
#include "eval/score.h"
#include "ops/numerics.h"
#include "quantize/calibration/observer.h"
#include "quantize/calibration/stage.h"

namespace octavo {

// Takes residual streams through a model, with one layer's weights in memory at a time.
class StreamRunner {
 public:
  // Once `stop` is set, each method soon throws an InputError.
  StreamRunner(const Architecture& architecture, int context, Processor processor, int threads,
               const std::atomic<bool>& stop)
      : architecture_(architecture),
        context_(context),
        processor_(std::move(processor)),
        threads_(threads),
        stop_(stop) {}

  Residuals embed(WeightReader& weights, const Windows& windows) const;
  Stage load_layer(WeightReader& weights, int layer, const Numerics& numerics,
                   int max_texts = 1) const;
  void advance(Stage& stage, const Windows& windows, Residuals& rows) const;
  // Runs the layer in int8, which is faster than floats and close enough for statistics.
  LayerStatistics advance_observed(WeightReader& weights, int layer, const Windows& windows,
                                   Residuals& rows, Workers& workers, ObservedShares shares) const;

  // Puts the head on final streams: on `exact` as it is stored, and on `others` in `numerics`.
  Scores compare(WeightReader& weights, const Windows& windows, const Residuals& exact,
                 std::span<const Residuals> others, const Numerics& numerics) const;
  // The KL of each, with the head as it is stored.
  std::vector<double> divergences(WeightReader& weights, const Windows& windows,
                                  const Residuals& exact, std::span<const Residuals> others) const;

  void check_stop() const;

 private:
  class StreamPredictor;

  std::unique_ptr<Backend> backend(const Numerics& numerics) const;

  const Architecture& architecture_;
  int context_;
  Processor processor_;
  int threads_;
  const std::atomic<bool>& stop_;
};

// The sums of a row's squared errors, and of the squares of the exact row.
inline std::pair<double, double> squared_error(std::span<const float> found, const float* exact) {
  double error = 0;
  double energy = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    error += double{found[i] - exact[i]} * (found[i] - exact[i]);
    energy += double{exact[i]} * exact[i];
  }
  return {error, energy};
}

// Calls visit(layer) for each, and shows the progress.
template <class Visit>
void for_each_layer(const char* label, const Architecture& architecture, const Visit& visit) {
  Progress progress(label, architecture.layer_count(), "layers");
  for (int layer = 0; layer < architecture.layer_count(); ++layer) {
    visit(layer);
    progress.update(layer + 1);
  }
}

inline constexpr Numerics kExactNumerics = {.kv_cache = DType::kFloat32};
inline constexpr Numerics kServedNumerics = {.mode = Numerics::Mode::kInt8WhereStored,
                                             .kv_cache = DType::kInt8};

// The arithmetic that a checkpoint's config states, which other engines follow.
inline Numerics stated_numerics(const CheckpointFormat& format) {
  return {.mode = Numerics::Mode::kCheckpoint,
          .kv_cache = format.fp8_kv_cache ? DType::kFloat8 : DType::kFloat32};
}

}  // namespace octavo
