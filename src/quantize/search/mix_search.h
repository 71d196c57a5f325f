#pragma once

#include "quantize/output/written_weights.h"
#include "quantize/search/mix_losses.h"

namespace octavo {

// Finds the mix for a budget. One pass over the layers writes each in every form, and estimates
// what its groups lose. A few mixes are then measured on the held-out text.
class MixSearch {
 public:
  MixSearch(const QuantizeJob& job, const StreamRunner& runner, const SavedWork& saved);

  // Writes the weights to `folder`, and fills in what the report says of them. Throws an
  // UnmetTarget.
  CheckpointFormat run(const std::filesystem::path& folder, QuantizeReport& report);

 private:
  struct Tried {
    Mix mix;
    Score served;
    std::optional<Score> stated;

    double kl() const {
      return std::max(served.divergence->kl, stated.value_or(served).divergence->kl);
    }
  };

  // A bound on the estimated loss, and the mix that it led to.
  struct Asked {
    double loss;
    const Tried* tried;
  };

  void write_forms();
  void try_layer(int layer);
  IndexRange groups_of(int layer) const;
  TensorSet layer_of(const Mix& mix, int layer) const;
  Score score(const Mix& mix, const Numerics& numerics);
  Tried& measure(const Mix& mix);
  Tried& measure_fully(const Mix& mix);
  const Tried* smallest_passing(double target) const;
  double loss_that_gives(double kl) const;
  double next_loss(std::span<const Asked> asked, double target) const;
  Mix meet_target(double target);
  void describe(const Tried& kept, QuantizeReport& report) const;

  const QuantizeJob& job_;
  const Architecture& architecture_;
  const StreamRunner& runner_;
  const SavedWork& saved_;
  Workers workers_;
  MixChoices choices_;
  MixLosses losses_;

  int done_layers_ = 0;
  bool is_written_ = false;
  Residuals calibration_rows_;
  Residuals exact_rows_;
  std::vector<Folds> folds_;
  std::vector<LayerLoss> layer_losses_;
  // For each group, each form's squared step over that of its smallest.
  std::vector<std::array<double, kRoundedForms>> noises_;
  std::vector<CheckpointWriter> writers_;
  std::vector<std::unique_ptr<WeightReader>> readers_;
  std::deque<Tried> tried_;
  Score original_;
};

}  // namespace octavo
