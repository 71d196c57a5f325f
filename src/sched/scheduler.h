// First come, first served, with chunked prefill and a prefix cache. Integers only: no tensor,
// thread or clock.
//
// A step is plan_step, which only decides; start_step, which hands out pages; the forward pass;
// and finish_step.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "sched/page_pool.h"

namespace octavo {

enum class SequenceId : uint64_t {};

// A running sequence holds one page for every kPageTokens tokens, and one slot of recurrent state:
// so the slots also bound how many run at once.
struct CacheState {
  PagePool pages;
  FreeList<SlotId> slots;
};

struct Sequence {
  SequenceId id{};
  // The prompt and what has been generated, which must fit the whole cache. Their owner adds one
  // after each step that computes the last of them.
  const std::vector<TokenId>* tokens = nullptr;
  uint64_t cache_salt = 0;
  // False if every position's logits are wanted.
  bool may_reuse_pages = true;

  // Those whose keys and values are in the cache.
  int computed_tokens = 0;
  // Those of them that the prefix cache supplied.
  int reused_tokens = 0;
  std::vector<PageId> pages;
  // Set while the sequence runs.
  std::optional<SlotId> slot;

  int known_tokens() const { return static_cast<int>(tokens->size()); }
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

// Publishes the pages that the step filled.
void finish_step(const StepPlan& plan, Queue& queue, CacheState& cache);

enum class Pages { kKeep, kForget };

// For a sequence that ended or was cancelled. Not between start_step and finish_step. kForget
// takes the pages that it computed out of the prefix cache.
void remove_sequence(SequenceId id, Queue& queue, CacheState& cache, Pages pages = Pages::kKeep);

}  // namespace octavo
