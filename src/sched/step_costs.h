// Predicts how long a step takes. It looks at no clock: its owner tells it what steps took.
#pragma once

namespace octavo {

struct StepWork {
  int rows = 0;
  int logit_rows = 0;
  // The cached positions that attention reads, and its pairs of a query and a key.
  double positions = 0;
  double pairs = 0;

  // Consecutive tokens of one sequence.
  void add(int first_position, int tokens, int logits);
  // Each draft is taken to be at the rows' mean position.
  StepWork with_drafts(int count) const;
};

struct StepCosts {
  // What one token needs: the weights that it reads, and the operations of its layers and head.
  double weight_bytes = 1;
  double row_ops = 0;
  double head_ops = 0;
  // The routed experts' part of those weights, and the part of the experts that one token chooses.
  double expert_share = 0;
  double chosen_share = 1;
  // For each position that it attends to.
  double position_bytes = 0;
  double pair_ops = 0;
  // The same for the layers that see only a window.
  int window = 0;
  double window_position_bytes = 0;
  double window_pair_ops = 0;

  // The device's rates.
  double bytes_per_s = 1;
  double ops_per_s = 1;
  double attention_ops_per_s = 1;

  double seconds(const StepWork& work) const;
  // Of reading the weights that so many rows need.
  double reading_seconds(int rows) const;
  // Moves each rate towards what a step took, by that rate's part in the prediction.
  void learn(const StepWork& work, double took_seconds);
};

}  // namespace octavo
