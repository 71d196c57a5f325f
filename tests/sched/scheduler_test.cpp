#include "sched/scheduler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

namespace octavo {
namespace {

using testing::ElementsAre;

struct World {
  World(int pages, int slots, int step_tokens)
      : cache(pages, slots), limits{step_tokens}, storage(slots) {}

  SequenceId add(int prompt_tokens) {
    queue.push_back({.id = static_cast<SequenceId>(next_id++), .known_tokens = prompt_tokens});
    return queue.back().id;
  }

  std::vector<int> step() {
    const StepPlan plan = plan_step(queue, cache, limits, storage);
    start_step(plan, queue, cache);
    finish_step(plan, queue);
    preemptions += plan.preempted_count;
    return {plan.token_counts.begin(), plan.token_counts.end()};
  }

  Queue queue;
  CacheState cache;
  StepLimits limits;
  std::vector<int> storage;
  int next_id = 0;
  int preemptions = 0;
};

TEST(Scheduler, DecodesGoOnWhileALongPromptIsChunked) {
  World world(100, 4, 50);
  world.add(10);
  world.add(120);
  world.add(5);
  EXPECT_THAT(world.step(), ElementsAre(10, 40));
  EXPECT_THAT(world.step(), ElementsAre(1, 49));
  EXPECT_THAT(world.step(), ElementsAre(1, 31, 5));
  EXPECT_THAT(world.step(), ElementsAre(1, 1, 1));
}

TEST(Scheduler, AdmitsInOrderAsSlotsAndPagesAllow) {
  World world(4, 2, 1000);
  const SequenceId first = world.add(40);
  world.add(70);
  world.add(1);
  world.add(1);
  EXPECT_THAT(world.step(), ElementsAre(40));
  remove_sequence(first, world.queue, world.cache);
  EXPECT_THAT(world.step(), ElementsAre(70, 1));
}

TEST(Scheduler, PreemptsTheNewestAndComputesItAgain) {
  World world(2, 2, 1000);
  const SequenceId first = world.add(kPageTokens);
  world.add(7);
  EXPECT_THAT(world.step(), ElementsAre(kPageTokens, 7));
  EXPECT_THAT(world.step(), ElementsAre(1));
  EXPECT_EQ(world.preemptions, 1);
  remove_sequence(first, world.queue, world.cache);
  EXPECT_THAT(world.step(), ElementsAre(8));
}

// Every page and slot has one owner or is free, and the running sequences lead the queue.
bool is_consistent(const World& world) {
  std::vector<bool> page_taken(world.cache.pages.capacity());
  std::vector<bool> slot_taken(world.cache.slots.capacity());
  const auto take = [](std::vector<bool>& taken, auto id) {
    const bool was_free = !taken.at(static_cast<size_t>(id));
    taken[static_cast<size_t>(id)] = true;
    return was_free;
  };
  bool met_waiting = false;
  for (const Sequence& sequence : world.queue) {
    if (sequence.slot && (met_waiting || !take(slot_taken, *sequence.slot))) return false;
    met_waiting = !sequence.slot;
    if (met_waiting && !sequence.pages.empty()) return false;
    if (sequence.computed_tokens > std::ssize(sequence.pages) * kPageTokens) return false;
    for (const PageId page : sequence.pages) {
      if (!take(page_taken, page)) return false;
    }
  }
  return std::count(page_taken.begin(), page_taken.end(), false) ==
             world.cache.pages.free_count() &&
         std::count(slot_taken.begin(), slot_taken.end(), false) == world.cache.slots.free_count();
}

TEST(Scheduler, KeepsItsInvariantsThroughASeededSimulation) {
  int preemptions = 0;
  int completed = 0;
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](size_t most) { return static_cast<int>(1 + random() % most); };
    const int pages = up_to(12);
    World world(pages, up_to(8), up_to(100));
    std::map<SequenceId, int> final_length;

    for (int step = 0; step < 1000 || !world.queue.empty(); ++step) {
      ASSERT_LT(step, 100000) << "a sequence starves";
      if (step < 1000 && world.queue.size() < 10 && up_to(5) == 1) {
        const int length = 1 + up_to(pages * kPageTokens);
        final_length[world.add(up_to(length - 1))] = length;
      }
      if (!world.queue.empty() && up_to(100) == 1) {
        remove_sequence(world.queue[up_to(world.queue.size()) - 1].id, world.queue, world.cache);
      }
      if (world.queue.empty()) continue;

      const std::vector<int> counts = world.step();
      ASSERT_FALSE(counts.empty());
      ASSERT_GT(std::ranges::min(counts), 0);
      ASSERT_LE(std::accumulate(counts.begin(), counts.end(), 0), world.limits.max_tokens);
      ASSERT_EQ(counts.size(), world.cache.slots.capacity() - world.cache.slots.free_count())
          << "a running sequence sat out a step";
      ASSERT_TRUE(is_consistent(world));
      for (size_t i = counts.size(); i-- > 0;) {
        if (world.queue[i].known_tokens < final_length[world.queue[i].id]) continue;
        remove_sequence(world.queue[i].id, world.queue, world.cache);
        ++completed;
      }
    }
    EXPECT_EQ(world.cache.pages.free_count(), pages);
    preemptions += world.preemptions;
  }
  EXPECT_GT(preemptions, 100);
  EXPECT_GT(completed, 1000);
}

}  // namespace
}  // namespace octavo
