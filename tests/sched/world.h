#pragma once

#include <map>
#include <vector>

#include "base/random.h"
#include "sched/scheduler.h"

namespace octavo {

// A scheduler with a stand-in for the model. Each place in the cache holds a hash of all tokens up
// to its own, as a key depends on them, so a wrong or overwritten page shows. With snapshots, each
// slot holds that hash as recurrent state, and it is the state that goes on from token to token.
struct World {
  World(int pages, int slots, int step_tokens, int max_idle = 0)
      : cache{PagePool(pages, max_idle), FreeList<SlotId>(slots)},
        limits{step_tokens},
        storage(slots),
        memory(pages * kPageTokens) {}

  void add_state(int snapshots) {
    cache.snapshots.emplace(cache.slots.capacity(), snapshots);
    states.resize(cache.slots.capacity() + snapshots);
  }

  SequenceId add(std::vector<TokenId> prompt, uint64_t salt = 0) {
    const auto id = static_cast<SequenceId>(next_id++);
    queue.push_back({.id = id, .tokens = &(tokens[id] = std::move(prompt)), .cache_salt = salt});
    return id;
  }

  SequenceId add(int prompt_tokens) { return add(std::vector<TokenId>(prompt_tokens, next_id)); }

  void remove(SequenceId id, Pages pages = Pages::kKeep) {
    remove_sequence(id, queue, cache, pages);
    tokens.erase(id);
  }

  std::vector<int> step() {
    const StepPlan plan = plan_step(queue, cache, limits, storage);
    start_step(plan, queue, cache);
    for (size_t i = 0; i < plan.token_counts.size(); ++i) compute(queue[i], plan.token_counts[i]);
    finish_step(plan, queue, cache);
    preemptions += plan.preempted_count;
    return {plan.token_counts.begin(), plan.token_counts.end()};
  }

  uint64_t& place(const Sequence& sequence, int position) {
    const auto page = static_cast<size_t>(sequence.pages.at(position / kPageTokens));
    return memory[page * kPageTokens + position % kPageTokens];
  }

  uint64_t hash_before(const Sequence& sequence) {
    if (sequence.computed_tokens == 0) return sequence.cache_salt;
    if (!cache.snapshots) return place(sequence, sequence.computed_tokens - 1);
    return states.at(static_cast<int>(sequence.restored_from.value_or(*sequence.slot)));
  }

  void compute(const Sequence& sequence, int count) {
    const int end = sequence.computed_tokens + count;
    uint64_t hash = hash_before(sequence);
    for (int at = sequence.computed_tokens; at < end; ++at) {
      place(sequence, at) = hash = random_bits(hash, sequence.tokens->at(at));
      for (const Snapshot& snapshot : sequence.snapshots) {
        if (snapshot.tokens == at + 1) states.at(static_cast<int>(snapshot.slot)) = hash;
      }
    }
    if (cache.snapshots) states.at(static_cast<int>(*sequence.slot)) = hash;
    if (end == sequence.known_tokens()) tokens[sequence.id].push_back(end % 2);
  }

  bool cache_is_right(const Sequence& sequence) {
    uint64_t hash = sequence.cache_salt;
    for (int at = 0; at < sequence.computed_tokens; ++at) {
      hash = random_bits(hash, (*sequence.tokens)[at]);
      if (place(sequence, at) != hash) return false;
    }
    return true;
  }

  Queue queue;
  CacheState cache;
  StepLimits limits;
  std::vector<int> storage;
  std::map<SequenceId, std::vector<TokenId>> tokens;
  std::vector<uint64_t> memory;
  std::vector<uint64_t> states;
  int next_id = 0;
  int preemptions = 0;
};

}  // namespace octavo
