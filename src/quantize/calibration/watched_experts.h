#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "quantize/calibration/input_recorder.h"

namespace octavo {

// Runs a layer's experts and records the inputs of their sites. The back end does not show what it
// gives each down_proj, so that is computed a second time.
class WatchedExperts final : public ExpertsWeights {
 public:
  // Appends to `statistics` in the order of LayerSites.
  WatchedExperts(Backend& backend, Workers& workers, const ExpertsSpec& spec,
                 LayerStatistics& statistics, bool is_thorough);

  void run(const Activations& in, const Activations& scores, Activations& out, Epilogue epilogue,
           const TokenChoice& tokens) const;

 private:
  struct Expert {
    std::unique_ptr<LinearWeights> gate_up;
    InputRecorder down;
    Activations* activated;
    std::optional<InputRecorder> input;
  };

  std::vector<std::vector<int32_t>> rows_by_expert(const Activations& scores,
                                                   const TokenChoice& tokens) const;
  void record(const Expert& expert, std::span<const int32_t> rows,
              std::span<const RowUse> uses) const;

  Backend& backend_;
  Workers& workers_;
  int routed_count_;
  int chosen_;
  std::unique_ptr<ExpertsWeights> inner_;
  InputRecorder input_;
  std::vector<Expert> experts_;

  std::unique_ptr<Activations> inputs_;
  std::unique_ptr<Activations> gathered_;
  std::unique_ptr<Activations> routed_activated_;
  std::unique_ptr<Activations> shared_activated_;
};

}  // namespace octavo
