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
        storage(2 * slots),
        memory(pages * kPageTokens) {}

  void add_state(int snapshots) {
    cache.snapshots.emplace(cache.slots.capacity(), snapshots);
    states.resize(cache.slots.capacity() + snapshots);
  }

  // A second cache gets the same hashes, and each token needs all of its window there.
  void add_windows(int window_tokens, int promised_pages, int max_idle) {
    window = window_tokens;
    const int spare = WindowPool::spare_pages(limits.max_tokens);
    cache.windows.emplace(window, PagePool(promised_pages + spare, max_idle), spare);
    window_memory.resize((promised_pages + spare) * kPageTokens);
  }

  SequenceId add(std::vector<TokenId> prompt, uint64_t salt = 0) {
    const auto id = static_cast<SequenceId>(next_id++);
    queue.push_back({.id = id, .tokens = &(tokens[id] = std::move(prompt)), .cache_salt = salt});
    return id;
  }

  SequenceId add(int prompt_tokens) { return add(std::vector<TokenId>(prompt_tokens, next_id)); }

  // The choices of one request.
  SequenceId add_group(int count, int prompt_tokens, TenantId tenant = TenantId::kSole) {
    const auto group = static_cast<SequenceId>(next_id);
    for (int i = 0; i < count; ++i) {
      add(prompt_tokens);
      queue.back().group = group;
      queue.back().tenant = tenant;
    }
    return group;
  }

  void remove(SequenceId id, Pages pages = Pages::kKeep) {
    remove_sequence(id, queue, cache, pages);
    tokens.erase(id);
  }

  std::vector<int> step() {
    preemptions += share_out(queue, cache);
    const StepPlan plan = plan_step(queue, cache, limits, storage);
    start_step(plan, queue, cache);
    const std::vector<int> counts(plan.token_counts.begin(), plan.token_counts.end());
    for (size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] == 0) continue;
      const int known = queue[i].known_tokens();
      compute(queue[i], 0, counts[i]);
      if (counts[i] == 1 && known < queue[i].known_tokens()) storage[i] += speculate(queue[i]);
    }
    finish_step(plan, queue, cache);
    preemptions += plan.preempted_count;
    return counts;
  }

  // The token that the step made and the drafts after it are computed, and half of those stand.
  int speculate(Sequence& sequence) {
    std::vector<TokenId>& known = tokens[sequence.id];
    const TokenId made = known.back();
    known.pop_back();
    const int room = cache.pages.capacity() * kPageTokens - sequence.known_tokens();
    const int drafts = make_room_for_drafts(sequence, std::min(max_drafts, room), cache);
    for (int at = sequence.known_tokens(); at < sequence.known_tokens() + drafts; ++at) {
      place(sequence, at) = 0;
      if (window > 0) window_place(sequence, at) = 0;
    }
    known.push_back(made);
    for (int i = 1; i <= drafts / 2; ++i) compute(sequence, i, 1);
    return drafts / 2;
  }

  uint64_t& place(const Sequence& sequence, int position) {
    const auto page = static_cast<size_t>(sequence.pages.at(position / kPageTokens));
    return memory[page * kPageTokens + position % kPageTokens];
  }

  uint64_t& window_place(const Sequence& sequence, int position) {
    const auto page = static_cast<size_t>(sequence.window.pages.at(position / kPageTokens));
    return window_memory[page * kPageTokens + position % kPageTokens];
  }

  uint64_t hash_before(const Sequence& sequence, int position) {
    if (position == 0) return sequence.cache_salt;
    if (!cache.snapshots) return place(sequence, position - 1);
    const bool restores = sequence.restored_from && position == sequence.computed_tokens;
    return states.at(static_cast<int>(restores ? *sequence.restored_from : *sequence.slot));
  }

  void compute(const Sequence& sequence, int skipped, int count) {
    const int first = sequence.computed_tokens + skipped;
    const int end = first + count;
    uint64_t hash = hash_before(sequence, first);
    for (int at = std::max(first + 1 - window, 0); at < first; ++at) {
      hash += window_place(sequence, at) - place(sequence, at);
    }
    for (int at = first; at < end; ++at) {
      place(sequence, at) = hash = random_bits(hash, sequence.tokens->at(at));
      if (window > 0) window_place(sequence, at) = hash;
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
  std::vector<uint64_t> window_memory;
  int window = 0;
  int max_drafts = 0;
  int next_id = 0;
  int preemptions = 0;
};

}  // namespace octavo
