#pragma once

#include "loader/memory_needs.h"
#include "loader/model_plan.h"

namespace octavo {

// Shares the available memory among experts, recurrent state and the KV cache, and chooses the
// context. Throws an InputError if a flag leaves too little.
void plan_memory(const EngineOptions& options, const MemoryNeeds& needs, ModelPlan& plan);

// Whether the plan could meet these larger needs with the same context
// and all its experts in memory.
bool has_room_for(const MemoryNeeds& needs, const EngineOptions& options, const ModelPlan& plan);

}  // namespace octavo
