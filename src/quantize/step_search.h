#pragma once

#include <filesystem>

#include "quantize/layer_quantizer.h"
#include "quantize/quantize_job.h"
#include "quantize/stream_runner.h"

namespace octavo {

// Finds out which steps help, in one pass over the layers, and writes the weights.
//
// The held-out text goes through the layers of a few candidates, each with other steps, and the
// one whose logits end up nearest to the original's is kept. Those with error feedback are written
// on the way, since making them again would take another calibration.
class StepSearch {
 public:
  StepSearch(const QuantizeJob& job, const StreamRunner& runner);

  // Leaves the best candidate's tensors in `folder`, and fills in what the report says of it.
  void run(const StagedFolder& folder, QuantizeReport& report);
  // After `run`: the original model's final stream of the held-out text.
  const Residuals& exact_rows() const { return exact_rows_; }

 private:
  struct Candidate {
    Steps steps;
    std::vector<LayerPlan> plans;
    std::vector<LayerLoss> losses;
    std::unique_ptr<CheckpointWriter> writer;
  };

  void start_writing(Candidate& candidate, const std::filesystem::path& folder) const;
  void try_layer(int layer);
  void write_from_plans(Candidate& candidate, const std::filesystem::path& folder);

  const QuantizeJob& job_;
  const ModelConfig& config_;
  const StreamRunner& runner_;
  Workers workers_;
  std::vector<Candidate> candidates_;

  Residuals calibration_rows_;
  Residuals exact_rows_;
  // One for each candidate.
  std::vector<Residuals> candidate_rows_;
};

}  // namespace octavo
