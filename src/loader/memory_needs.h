#pragma once

#include <climits>
#include <cstdint>
#include <string>

#include "loader/model_plan.h"

namespace octavo {

// What one rank's part of a model takes on the plan's processor.
struct MemoryNeeds {
  // With all experts.
  uint64_t weight_bytes = 0;
  // Of one routed expert in every layer, and how many of them may be left on the disk.
  uint64_t bytes_per_expert = 0;
  int movable_experts = 0;
  // Of the weights that stay on the CPU beside a GPU, which are not among those.
  uint64_t cpu_share_bytes = 0;
  uint64_t scratch_bytes = 0;
  uint64_t page_bytes = 0;
  // Of the windowed cache, if there is one.
  int window = 0;
  uint64_t window_page_bytes = 0;
  // 0 in a model without recurrent state.
  uint64_t slot_bytes = 0;
  // A GPU's pools are limited by the size of its buffers.
  uint64_t max_pages = INT_MAX;
  uint64_t max_window_pages = INT_MAX;
  uint64_t max_slots = INT_MAX;
  // If set, which limit of the GPU back end the model passes, or may pass in its largest step.
  std::string passed_limit;

  uint64_t weight_bytes_with(int resident_experts) const {
    return weight_bytes - bytes_per_expert * (movable_experts - resident_experts);
  }
};

// Of the last shard, whose parts are the largest, so that every rank makes the same plan. It opens
// no device.
MemoryNeeds measure_needs(const ModelPlan& plan, int ranks);

}  // namespace octavo
