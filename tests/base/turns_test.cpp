#include "base/turns.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace octavo {
namespace {

// Each works until all have had a turn, so this ends only if endless work hands the cores on.
TEST(Turns, OneThreadRunsAtATimeAndNoneStarves) {
  constexpr int kThreads = 4;
  Turns turns;
  std::atomic<int> running = 0;
  std::atomic<int> overlaps = 0;
  std::atomic<int> served = 0;
  const auto work = [&] {
    const Turn turn(turns);
    ++served;
    for (int pieces = 0; served < kThreads || pieces < 1000; ++pieces) {
      if (++running > 1) ++overlaps;
      std::this_thread::yield();
      --running;
      offer_turn();
    }
  };
  std::vector<std::thread> threads(kThreads);
  for (std::thread& thread : threads) thread = std::thread(work);
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(overlaps, 0);
}

}  // namespace
}  // namespace octavo
