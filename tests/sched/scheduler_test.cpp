#include "sched/scheduler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <tuple>

#include "sched/world.h"

namespace octavo {
namespace {

using testing::ElementsAre;

TEST(Scheduler, DecodesGoOnWhileALongPromptIsChunked) {
  World world(100, 4, 50);
  world.add(10);
  world.add(120);
  world.add(5);
  EXPECT_THAT(world.step(), ElementsAre(10, 40));
  EXPECT_THAT(world.step(), ElementsAre(1, 44, 5));
  EXPECT_THAT(world.step(), ElementsAre(1, 36, 1));
  EXPECT_THAT(world.step(), ElementsAre(1, 1, 1));
}

TEST(Scheduler, AdmitsInOrderAsSlotsAndPagesAllow) {
  World world(4, 2, 1000);
  const SequenceId first = world.add(40);
  world.add(70);
  world.add(1);
  world.add(1);
  EXPECT_THAT(world.step(), ElementsAre(40));
  world.remove(first);
  EXPECT_THAT(world.step(), ElementsAre(70, 1));
}

TEST(Scheduler, PreemptsTheNewestAndComputesItAgain) {
  World world(2, 2, 1000);
  const SequenceId first = world.add(kPageTokens);
  world.add(7);
  EXPECT_THAT(world.step(), ElementsAre(kPageTokens, 7));
  EXPECT_THAT(world.step(), ElementsAre(1));
  EXPECT_EQ(world.preemptions, 1);
  world.remove(first);
  EXPECT_THAT(world.step(), ElementsAre(8));
}

TEST(PrefixCache, ReusesWholePagesButNeverTheLastToken) {
  World world(20, 4, 1000, 20);
  const std::vector<TokenId> prompt(3 * kPageTokens, 7);
  const SequenceId first = world.add(prompt);
  world.step();
  world.remove(first);
  world.add(prompt);
  world.add(std::vector<TokenId>(3 * kPageTokens + 1, 7));
  world.add(prompt, /*salt=*/1);
  EXPECT_THAT(world.step(), ElementsAre(kPageTokens, 1, 3 * kPageTokens));
}

TEST(PrefixCache, EvictsTheEndOfTheOldestPrefixFirst) {
  World world(5, 1, 1000, 5);
  const auto computed_for = [&](TokenId token, int count) {
    const SequenceId id = world.add(std::vector<TokenId>(count, token));
    const int computed = world.step().front();
    world.remove(id);
    return computed;
  };
  computed_for(1, 2 * kPageTokens);
  computed_for(2, 2 * kPageTokens);
  computed_for(3, kPageTokens + 1);
  EXPECT_EQ(computed_for(2, 2 * kPageTokens + 1), 1);
  EXPECT_EQ(computed_for(1, 2 * kPageTokens + 1), kPageTokens + 1);
}

TEST(PrefixCache, IdlePagesDoNotGrowIntoUntouchedMemory) {
  World world(1000, 1, 1000, 4);
  for (int i = 0; i < 50; ++i) {
    const SequenceId id = world.add(2 * kPageTokens);
    world.step();
    ASSERT_LT(static_cast<int>(std::ranges::max(world.queue[0].pages)), 7);
    world.remove(id);
  }
}

class Snapshots : public testing::Test {
 protected:
  Snapshots() { world_.add_state(4); }

  // Runs a prompt of `shared` sevens and then `own` others, and returns how many were cached.
  int run(int shared, int own, std::vector<int> forks = {}, int steps = 1) {
    std::vector<TokenId> prompt(shared, 7);
    prompt.resize(shared + own, 100 + world_.next_id);
    const SequenceId id = world_.add(prompt);
    world_.queue.back().likely_forks = std::move(forks);
    for (int step = 0; step < steps; ++step) world_.step();
    EXPECT_TRUE(world_.cache_is_right(world_.queue.back()));
    const int cached = world_.queue.back().reused_tokens;
    world_.remove(id);
    return cached;
  }

  World world_{200, 2, 1000, 200};
};

TEST_F(Snapshots, AreTakenAtThePageBeforeALikelyFork) {
  EXPECT_EQ(run(100, 100, {100}), 0);
  EXPECT_EQ(run(100, 100), 96);
}

TEST_F(Snapshots, AreTakenWhereASecondSequencePartedFromTheFirst) {
  EXPECT_EQ(run(100, 100), 0);
  EXPECT_EQ(run(100, 100), 0);
  EXPECT_EQ(run(100, 100), 96);
}

TEST_F(Snapshots, OfProgressDoNotPushOutTheLastingOnes) {
  run(100, 100, {100}, /*steps=*/300);
  for (int i = 0; i < 10; ++i) run(0, 100, {}, /*steps=*/100);
  EXPECT_EQ(run(100, 100), 96);
}

TEST_F(Snapshots, LetAPreemptedSequenceGoOn) {
  World world(5, 2, 1000, 5);
  world.add_state(4);
  const SequenceId first = world.add(2 * kPageTokens);
  world.add(2 * kPageTokens + 5);
  world.step();
  EXPECT_THAT(world.step(), ElementsAre(1));
  world.remove(first);
  EXPECT_THAT(world.step(), ElementsAre(6));
  EXPECT_TRUE(world.cache_is_right(world.queue.front()));
}

// Pages are taken from the lowest number on, so the highest says how many were ever touched.
TEST(Windows, MemoryStopsGrowingAndOnlyTheLastWindowOfAPrefixStays) {
  constexpr int kWindow = 128;
  World world(100, 1, 16, 100);
  world.add_windows(kWindow, 100, 100);
  const SequenceId id = world.add(2 * kWindow);
  const Sequence& sequence = world.queue.front();
  const auto pages_touched_at = [&](int tokens) {
    while (sequence.computed_tokens < tokens) world.step();
    return static_cast<int>(std::ranges::max(sequence.window.pages)) + 1;
  };
  const int early = pages_touched_at(2 * kWindow + kPageTokens);
  EXPECT_LE(early, WindowPool::most_promised(kWindow));
  EXPECT_EQ(pages_touched_at(10 * kWindow), early);

  const std::vector<TokenId> whole = world.tokens[id];
  world.remove(id);
  for (const int length : {10 * kWindow + 1, 5 * kWindow + 1}) {
    const SequenceId again = world.add(std::vector(whole.begin(), whole.begin() + length));
    world.step();
    EXPECT_EQ(world.queue.front().reused_tokens, length > 10 * kWindow ? 10 * kWindow : 0);
    EXPECT_TRUE(world.cache_is_right(world.queue.front()));
    world.remove(again);
  }
}

// Every page has as many holders as the pool counts, and every slot one at most.
bool is_consistent(const World& world) {
  const PagePool& pool = world.cache.pages;
  std::vector<int> holders(pool.capacity());
  std::vector<int> slot_owners(world.cache.slots.capacity());
  for (const Sequence& sequence : world.queue) {
    if (sequence.slot && slot_owners[static_cast<int>(*sequence.slot)]++ > 0) return false;
    for (const PageId page : sequence.pages) ++holders[static_cast<int>(page)];
  }
  for (int page = 0; page < pool.capacity(); ++page) {
    if (holders[page] != pool.holders(static_cast<PageId>(page))) return false;
  }
  return std::ranges::count(holders, 0) == pool.available_count() &&
         std::ranges::count(slot_owners, 0) == world.cache.slots.free_count();
}

class Simulation : public testing::Test {
 protected:
  int up_to(size_t most) { return static_cast<int>(1 + random_() % most); }

  // Prompts follow one of a few starts for a while, so that they share prefixes.
  void arrive(World& world) {
    const int length = 1 + up_to(world.cache.pages.capacity() * kPageTokens);
    std::vector<TokenId> prompt(up_to(length - 1), up_to(3));
    if (up_to(2) == 1) prompt[up_to(prompt.size()) - 1] = 0;
    final_lengths_[world.add(prompt, up_to(5) / 5)] = length;
    world.queue.back().likely_forks = {up_to(prompt.size()), up_to(prompt.size())};
    // Half of them join the request before them.
    Sequence& sequence = world.queue.back();
    if (up_to(2) == 1) request_ = {static_cast<TenantId>(up_to(3)), sequence.id};
    std::tie(sequence.tenant, sequence.group) = request_;
  }

  void step(World& world) {
    const std::vector<int> counts = world.step();
    ++steps_;
    ASSERT_FALSE(counts.empty());
    ASSERT_GT(counts.front(), 0);
    ASSERT_LE(std::accumulate(counts.begin(), counts.end(), 0), world.limits.max_tokens);
    ASSERT_TRUE(is_consistent(world));
    for (size_t i = counts.size(); i-- > 0;) {
      const Sequence& sequence = world.queue[i];
      ASSERT_EQ(counts[i] > 0, sequence.slot.has_value()) << "a running sequence sat out a step";
      if (sequence.known_tokens() < final_lengths_[sequence.id]) continue;
      ASSERT_TRUE(world.cache_is_right(sequence));
      (world.cache.snapshots ? snapshot_hits_ : hits_) += sequence.reused_tokens > 0 ? 1 : 0;
      window_hits_ += world.cache.windows && sequence.reused_tokens > world.window ? 1 : 0;
      world.remove(sequence.id);
    }
  }

  void run(World& world) {
    request_ = {TenantId::kSole, SequenceId{UINT64_MAX}};
    constexpr int kStepsWithArrivals = 2000;
    for (int round = 0; round < kStepsWithArrivals || !world.queue.empty(); ++round) {
      // Ten sequences, each computed one token a step and preempted by all older ones.
      ASSERT_LT(round, kStepsWithArrivals + 100 * 12 * kPageTokens) << "a sequence starves";
      if (round < kStepsWithArrivals && world.queue.size() < 10 && up_to(5) == 1) arrive(world);
      if (!world.queue.empty() && up_to(100) == 1) {
        world.remove(world.queue[up_to(world.queue.size()) - 1].id,
                     up_to(2) == 1 ? Pages::kKeep : Pages::kForget);
      }
      if (world.queue.empty()) continue;
      ASSERT_NO_FATAL_FAILURE(step(world));
    }
  }

  std::mt19937 random_{1};
  std::map<SequenceId, int> final_lengths_;
  std::pair<TenantId, SequenceId> request_;
  int steps_ = 0;
  int hits_ = 0;
  int snapshot_hits_ = 0;
  int window_hits_ = 0;
};

TEST_F(Simulation, AMillionStepsStarveLeakAndCorruptNothing) {
  int preemptions = 0;
  while (steps_ < 1'000'000) {
    const int pages = up_to(12);
    const int slots = up_to(8);
    const int step_tokens = up_to(100);
    const int max_idle = up_to(pages + 1) - 1;
    World world(pages, slots, step_tokens, max_idle);
    if (max_idle > 0 && up_to(2) == 1) world.add_state(up_to(6));
    if (up_to(3) == 1) {
      const int window = up_to(100);
      const int promised = std::min(pages, WindowPool::most_promised(window)) + up_to(6) - 1;
      world.add_windows(window, promised, max_idle > 0 ? up_to(promised) : 0);
    }
    const StepCosts costs = {.row_ops = 1, .pair_ops = 0.01};
    if (up_to(3) == 1) world.limits.costs = &costs;
    if (up_to(3) == 1) world.max_drafts = up_to(kMaxDrafts);
    ASSERT_NO_FATAL_FAILURE(run(world)) << "at step " << steps_;
    ASSERT_EQ(world.cache.pages.available_count(), pages);
    if (const auto& windows = world.cache.windows) {
      ASSERT_EQ(windows->pages().available_count(), windows->pages().capacity());
    }
    preemptions += world.preemptions;
  }
  EXPECT_GT(window_hits_, 100);
  EXPECT_GT(preemptions, 1000);
  EXPECT_GT(hits_, 1000);
  EXPECT_GT(snapshot_hits_, 1000);
}

}  // namespace
}  // namespace octavo
