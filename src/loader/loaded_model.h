#pragma once

#include <memory>

#include "loader/model_plan.h"
#include "model/model.h"

namespace octavo {

// A model on its back end, with its cache and activations: all that a forward pass needs.
struct LoadedModel {
  std::unique_ptr<Backend> backend;
  Model model;
  Scratch scratch;
  int max_step_tokens = 0;
  int cache_pages = 0;
  int window_pages = 0;

  // Fills the batch with the next tokens of a sequence that has the caches to itself, and runs it.
  void forward_alone(std::span<const TokenId> sequence, IndexRange next, Batch& batch);
};

// Throws an InputError if the model does not fit in memory or its files are at fault.
LoadedModel load_model(const EngineOptions& options, const ModelPlan& plan);

// Its two halves, for this rank alone. The first may download.
std::unique_ptr<WeightReader> open_model_weights(const EngineOptions& options,
                                                 const ModelPlan& plan);
LoadedModel load_shard(const EngineOptions& options, const ModelPlan& plan, WeightReader& weights);

}  // namespace octavo
