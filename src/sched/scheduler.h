// First come, first served, with chunked prefill. Integers only: no tensor, thread or clock.
//
// A step is plan_step, which only decides; start_step, which hands out pages; the forward pass;
// and finish_step.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "sched/cache_state.h"

namespace octavo {

enum class SequenceId : uint64_t {};

struct Sequence {
  SequenceId id{};
  // The prompt and what has been generated. They must fit the whole cache.
  int known_tokens = 0;
  // Those whose keys and values are in the cache.
  int computed_tokens = 0;
  std::vector<PageId> pages;
  // Set while the sequence runs.
  std::optional<SlotId> slot;
};

// In order of arrival. The running sequences come first, since the oldest is admitted first and
// the newest is preempted first.
using Queue = std::deque<Sequence>;

struct StepLimits {
  int max_tokens = 0;
};

struct StepPlan {
  // Entry i is how many tokens sequence i of the queue computes.
  std::span<const int> token_counts;
  // The running sequences at these places lose their pages, and later compute them again.
  int first_preempted = 0;
  int preempted_count = 0;
};

// Equal queue, cache and limits give an equal plan. It is a view of `storage`, which needs an
// entry for each state slot.
[[nodiscard]] StepPlan plan_step(const Queue& queue, const CacheState& cache, StepLimits limits,
                                 std::span<int> storage);

void start_step(const StepPlan& plan, Queue& queue, CacheState& cache);

// A sequence that has computed all its tokens now knows one more.
void finish_step(const StepPlan& plan, Queue& queue);

// For a sequence that ended or was cancelled. Not between start_step and finish_step.
void remove_sequence(SequenceId id, Queue& queue, CacheState& cache);

}  // namespace octavo
