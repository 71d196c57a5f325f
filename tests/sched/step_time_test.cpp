#include <gmock/gmock.h>

#include <random>

#include "sched/world.h"

namespace octavo {
namespace {

using testing::ElementsAre;
using testing::Gt;

// SmolLM2-360M on two cores.
constexpr StepCosts kSmall = {.weight_bytes = 363e6,
                              .row_ops = 630e6,
                              .head_ops = 94e6,
                              .position_bytes = 22e3,
                              .pair_ops = 123e3,
                              .bytes_per_s = 36e9,
                              .ops_per_s = 380e9,
                              .attention_ops_per_s = 180e9};

class TimedSteps : public testing::Test {
 protected:
  TimedSteps() { world_.limits.costs = &costs_; }

  double step_seconds() {
    std::vector<int> before;
    for (const Sequence& sequence : world_.queue) before.push_back(sequence.computed_tokens);
    const std::vector<int> counts = world_.step();
    StepWork work;
    for (size_t i = 0; i < counts.size(); ++i) {
      if (counts[i] > 0) work.add(before[i], counts[i], counts[i] == 1 ? 1 : 0);
    }
    return costs_.seconds(work);
  }

  double seconds_until_read(int place, int tokens) {
    double seconds = 0;
    while (world_.queue[place].computed_tokens < tokens) {
      const double step = step_seconds();
      longest_ = std::max(longest_, step);
      seconds += step;
    }
    return seconds;
  }

  StepCosts costs_ = kSmall;
  World world_{1000, 4, 512};
  double longest_ = 0;
};

TEST_F(TimedSteps, ALongPromptStallsNoStreamAndTakesLittleLonger) {
  world_.add(16);
  world_.step();
  const double usual = step_seconds();
  world_.add(4000);
  const double seconds = seconds_until_read(1, 4000);
  StepWork whole;
  whole.add(0, 4000, 1);
  EXPECT_LT(longest_, 15 * usual);
  EXPECT_LT(seconds, 1.1 * costs_.seconds(whole));
}

TEST_F(TimedSteps, AShortPromptPassesALongOneEvenIfItNeedsSeveralSteps) {
  world_.add(1);
  world_.add(4000);
  seconds_until_read(1, 3000);
  world_.add(150);
  StepWork alone;
  alone.add(0, 150, 1);
  EXPECT_LT(seconds_until_read(2, 150), 3 * costs_.seconds(alone));
  EXPECT_THAT(world_.queue[1].computed_tokens, testing::AllOf(Gt(3040), testing::Lt(3200)));
}

TEST_F(TimedSteps, AreNotCutWhereNobodyWouldNoticeOrWhereReadingTheExpertsTakesAsLong) {
  StepCosts quick = kSmall;
  quick.bytes_per_s *= 100;
  quick.ops_per_s *= 100;
  quick.attention_ops_per_s *= 100;
  StepCosts sparse = kSmall;
  sparse.expert_share = 0.9;
  sparse.chosen_share = 0.01;
  for (const StepCosts& costs : {quick, sparse}) {
    World world(1000, 4, 512);
    world.limits.costs = &costs;
    world.add(1);
    world.step();
    world.add(2000);
    EXPECT_THAT(world.step(), ElementsAre(1, 511));
  }
}

TEST_F(TimedSteps, GoOnWhenOneTokenTakesTooLong) {
  costs_.pair_ops = 1e15;
  world_.add(3);
  EXPECT_THAT(world_.step(), ElementsAre(Gt(0)));
}

TEST(StepCosts, LearnADevicesRatesFromNoisyStepsAndAStall) {
  std::mt19937 random(1);
  std::lognormal_distribution noise(0.0, 0.05);
  StepCosts costs = kSmall;
  costs.bytes_per_s *= 5;
  costs.ops_per_s /= 20;
  std::array<StepWork, 3> kinds;
  kinds[0].add(100, 1, 1);
  kinds[1].add(0, 64, 0);
  kinds[2].add(6000, 20, 0);
  for (int step = 0; step < 150; ++step) {
    costs.learn(kinds[step % 3], kSmall.seconds(kinds[step % 3]) * noise(random));
  }
  costs.learn(kinds[0], 60);
  for (const StepWork& work : {kinds[0], kinds[1], kinds[2], kinds[0].with_drafts(4)}) {
    EXPECT_NEAR(costs.seconds(work) / kSmall.seconds(work), 1, 0.2);
  }
}

}  // namespace
}  // namespace octavo
