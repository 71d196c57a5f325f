#pragma once

#include "engine/dry_run.h"
#include "engine/model_plan.h"

namespace octavo {

struct MemoryNeeds {
  SizeCounter weights;
  uint64_t scratch_bytes = 0;
  uint64_t page_bytes = 0;
  // 0 in a model without recurrent state.
  uint64_t slot_bytes = 0;
};

// Shares the available memory among experts, recurrent state and the KV cache, and chooses the
// context. Throws an InputError if a flag leaves too little.
void plan_memory(const EngineOptions& options, const MemoryNeeds& needs, ModelPlan& plan);

}  // namespace octavo
