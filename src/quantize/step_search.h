#pragma once

#include <filesystem>

#include "quantize/layer_quantizer.h"
#include "quantize/quantize_job.h"
#include "quantize/stream_runner.h"

namespace octavo {

// Finds out which steps help, in one pass over the layers, and writes the weights.
//
// Each step has a candidate, which also takes the steps before it. The held-out text goes through
// every candidate's layers, and the one whose logits end up nearest to the original's is kept.
// The last is written on the way, since it nearly always wins and is the dear one to make again.
class StepSearch {
 public:
  StepSearch(const QuantizeJob& job, const StreamRunner& runner);

  // Leaves the best candidate's tensors in `folder`, and fills in what the report says of it.
  void run(const std::filesystem::path& folder, QuantizeReport& report);
  // After `run`: the original model's final stream of the held-out text.
  const Residuals& exact_rows() const { return exact_rows_; }

 private:
  struct Candidate {
    Step step;
    std::vector<LayerPlan> plans;
    std::vector<LayerLoss> losses;
  };

  void try_layer(int layer, CheckpointWriter& writer);
  // Replaces what was written before. visit_layer(layer, writer) is to add that layer.
  template <class Visit>
  void write_model(const std::filesystem::path& folder, const char* label,
                   const Visit& visit_layer);

  const QuantizeJob& job_;
  const ModelConfig& config_;
  const StreamRunner& runner_;
  Workers workers_;
  std::vector<Candidate> candidates_;
  std::vector<std::filesystem::path> written_files_;
  uint64_t written_bytes_ = 0;

  Residuals calibration_rows_;
  Residuals exact_rows_;
  // One for each candidate.
  std::vector<Residuals> candidate_rows_;
};

}  // namespace octavo
