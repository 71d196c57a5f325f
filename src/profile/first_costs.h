#pragma once

#include "loader/model_plan.h"
#include "sched/step_costs.h"

namespace octavo {

// With the rates of a usual device of its kind, until steps have been timed.
StepCosts first_step_costs(const ModelPlan& plan, int ranks);

}  // namespace octavo
