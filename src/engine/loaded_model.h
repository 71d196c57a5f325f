#pragma once

#include <memory>

#include "engine/model_plan.h"
#include "model/model.h"

namespace octavo {

// A model on its back end, with its cache and activations: all that a forward pass needs.
struct LoadedModel {
  std::unique_ptr<Backend> backend;
  Model model;
  Scratch scratch;
  int max_step_tokens = 0;
  int cache_pages = 0;
};

// Throws an InputError if the model does not fit in memory or its files are at fault.
LoadedModel load_model(const EngineOptions& options, const ModelPlan& plan);

}  // namespace octavo
