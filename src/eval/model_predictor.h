#pragma once

#include <string>
#include <vector>

#include "eval/score.h"
#include "loader/loaded_model.h"

namespace octavo {

// The same options, with a cache for one window of `context` tokens and no more.
EngineOptions options_for_scoring(EngineOptions options, int context);

// The options that run `model` unquantized and in FP32, and otherwise as `scored` does.
EngineOptions options_for_baseline(const EngineOptions& scored, std::string model, int context);

// Predicts with the forward pass that the server runs.
class ModelPredictor final : public Predictor {
 public:
  // Loads the model. `options` come from one of the two functions above.
  ModelPredictor(const EngineOptions& options, const ModelPlan& plan);
  explicit ModelPredictor(const EngineOptions& options)
      : ModelPredictor(options, plan_model(options)) {}

  std::string name() const override { return name_; }
  int vocab_size() const override { return vocab_size_; }
  void start_window(std::span<const TokenId> tokens) override;
  void next_logits(std::span<float> logits) override;

 private:
  void run_next_step();

  std::string name_;
  int vocab_size_;
  LoadedModel loaded_;
  std::span<const TokenId> window_;
  // The latest step, and how many of its rows have given their logits.
  Batch step_;
  int used_rows_ = 0;
};

}  // namespace octavo
