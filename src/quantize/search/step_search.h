#pragma once

#include <filesystem>

#include "quantize/output/written_weights.h"

namespace octavo {

// Finds out which steps help, in one pass over the layers, and writes the weights.
//
// The held-out text goes through the layers of a few candidates, each with other steps, and the
// one whose logits end up nearest to the original's is kept. Those with error feedback are written
// on the way, since making them again would take another calibration.
class StepSearch {
 public:
  StepSearch(const QuantizeJob& job, const StreamRunner& runner, const SavedWork& saved);

  // Leaves the best candidate's tensors in the saved work's folder, and fills in what the report
  // says of it.
  WrittenWeights run(QuantizeReport& report);
  // After `run`: the original model's final stream of the held-out text.
  const Residuals& exact_rows() const { return exact_rows_; }

 private:
  struct Candidate {
    Steps steps;
    std::vector<LayerPlan> plans;
    std::vector<LayerLoss> losses;
    std::filesystem::path folder;
    std::unique_ptr<CheckpointWriter> writer;
  };

  void pass(Archive& archive);
  void try_layer(int layer);
  std::vector<double> later_token_kls() const;
  void write_from_plans(Candidate& candidate);

  const QuantizeJob& job_;
  const Architecture& architecture_;
  const StreamRunner& runner_;
  const SavedWork& saved_;
  Workers workers_;
  int done_layers_ = 0;
  bool is_written_ = false;
  std::vector<Candidate> candidates_;

  Residuals calibration_rows_;
  Residuals exact_rows_;
  // One for each candidate.
  std::vector<Residuals> candidate_rows_;
};

}  // namespace octavo
