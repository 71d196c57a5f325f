#pragma once

#include <memory>

#include "checkpoint/model_source.h"
#include "checkpoint/weight_reader.h"
#include "loader/model_report.h"
#include "loader/speculation_options.h"
#include "model/adapter.h"
#include "ops/backend.h"
#include "ops/numerics.h"

namespace octavo {

class Model;

// Every decision about how a model will run. It is made before any weight is loaded, so that
// `inspect` can show it and a model that cannot run is refused early.
struct ModelPlan {
  std::unique_ptr<ModelSource> source;
  ModelReport report;
  int ranks = 1;
  Processor processor;
  Numerics numerics;
  int max_step_tokens = 0;
  int cache_pages = 0;
  // Of the windowed cache, if there is one. The spare pages are among the others.
  int window = 0;
  int window_pages = 0;
  int spare_window_pages = 0;
  // Slots of recurrent state. The first kind also bounds how many sequences run at once.
  int running_slots = 0;
  int snapshot_slots = 0;
  SpeculationOptions speculation;
  std::vector<Adapter> adapters;
  // A draft model has as many pages as `cache_pages` in both its caches, under the same numbers.
  std::unique_ptr<ModelPlan> draft;

  // The model's, with room for the inputs of drafts.
  StateShape state_shape(const Model& model) const;
};

// Reads the configs, and no weights. It may load a GPU's driver, so no fork may follow. Throws an
// InputError if the options do not suit the model or the machine.
//
// With --device auto it opens the GPU, and plans for the CPU with a warning if that fails or the
// model does not suit it. `promised_gpu_bytes` are for another model that is yet to be loaded.
ModelPlan plan_model(const EngineOptions& options, uint64_t promised_gpu_bytes = 0);

// Those of the plan's draft model, which runs on the first rank alone.
EngineOptions options_for_draft(const EngineOptions& options, const ModelPlan& plan);

// The checkpoint's tensors, after checking that the model finds each one with its right shape.
std::unique_ptr<WeightReader> open_planned_weights(const ModelPlan& plan, LoadFormat format);

bool loads_draft_head(const ModelPlan& plan, WeightReader& weights);

}  // namespace octavo
