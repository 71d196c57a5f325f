#include "sched/scheduler.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace octavo {
namespace {

// A prompt takes all its pages when it is admitted. Taking them chunk by chunk would let a long
// one start, only to be preempted before it ends.
int missing_pages(const Sequence& sequence) {
  return divide_up(sequence.known_tokens, kPageTokens) - static_cast<int>(sequence.pages.size());
}

void release(Sequence& sequence, CacheState& cache) {
  // In reverse, so that the next sequence gets them in ascending order.
  for (; !sequence.pages.empty(); sequence.pages.pop_back()) {
    cache.pages.give_back(sequence.pages.back());
  }
  if (sequence.slot) cache.slots.give_back(*sequence.slot);
  sequence.slot.reset();
  sequence.computed_tokens = 0;
}

}  // namespace

StepPlan plan_step(const Queue& queue, const CacheState& cache, StepLimits limits,
                   std::span<int> storage) {
  const int running = cache.slots.capacity() - cache.slots.free_count();
  int still_running = running;
  int free_pages = cache.pages.free_count();
  int token_budget = limits.max_tokens;
  int candidates = std::min(static_cast<int>(queue.size()), cache.slots.capacity());

  // Only the newest running sequence can be in the middle of its prompt, so this order serves
  // every decoding sequence before a prompt takes the rest of the budget.
  int planned = 0;
  for (; planned < candidates && token_budget > 0; ++planned) {
    const Sequence& sequence = queue[planned];
    const int needed_pages = missing_pages(sequence);
    while (needed_pages > free_pages && planned < still_running) {
      candidates = --still_running;
      free_pages += static_cast<int>(queue[still_running].pages.size());
    }
    if (planned == candidates || needed_pages > free_pages) break;
    free_pages -= needed_pages;
    storage[planned] = std::min(sequence.known_tokens - sequence.computed_tokens, token_budget);
    token_budget -= storage[planned];
  }
  return {.token_counts = storage.first(planned),
          .first_preempted = still_running,
          .preempted_count = running - still_running};
}

void start_step(const StepPlan& plan, Queue& queue, CacheState& cache) {
  for (int i = 0; i < plan.preempted_count; ++i) release(queue[plan.first_preempted + i], cache);
  for (size_t i = 0; i < plan.token_counts.size(); ++i) {
    Sequence& sequence = queue[i];
    if (!sequence.slot) sequence.slot = cache.slots.take();
    while (missing_pages(sequence) > 0) sequence.pages.push_back(cache.pages.take());
  }
}

void finish_step(const StepPlan& plan, Queue& queue) {
  for (size_t i = 0; i < plan.token_counts.size(); ++i) {
    Sequence& sequence = queue[i];
    sequence.computed_tokens += plan.token_counts[i];
    if (sequence.computed_tokens == sequence.known_tokens) ++sequence.known_tokens;
  }
}

void remove_sequence(SequenceId id, Queue& queue, CacheState& cache) {
  const auto sequence = std::ranges::find(queue, id, &Sequence::id);
  OCTAVO_CHECK(sequence != queue.end());
  release(*sequence, cache);
  queue.erase(sequence);
}

}  // namespace octavo
