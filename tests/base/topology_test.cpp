#include "base/topology.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <numeric>

#include "base/thread_pool.h"
#include "support/temp_folder.h"

namespace octavo {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using testing::Pair;

class Topology : public testing::Test {
 protected:
  void write(const std::string& path, const std::string& text) {
    root_.write("sys/devices/" + path, text + "\n");
  }

  void write_siblings(int first, int second) {
    for (const int cpu : {first, second}) {
      write(fmt::format("system/cpu/cpu{}/topology/thread_siblings_list", cpu),
            fmt::format("{}{}{}", first, second == first + 1 ? '-' : ',', second));
    }
  }

  // Two sockets of 12 cores, whose second threads follow all the first ones.
  void write_two_sockets() {
    write("system/node/online", "0-1");
    write("system/node/node0/cpulist", "0-11,24-35");
    write("system/node/node1/cpulist", "12-23,36-47");
    for (int core = 0; core < 24; ++core) write_siblings(core, core + 24);
  }

  std::vector<Cpu> describe(int first, int count) const {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), first);
    return describe_cpus(numbers, root_.path());
  }

  // For each run of threads with one place: its first CPU, and how many they are.
  static std::vector<std::pair<int, int>> runs_of(const std::vector<ThreadPlace>& places) {
    std::vector<std::pair<int, int>> runs;
    for (const ThreadPlace& place : places) {
      const int first = place.cpu_numbers.at(0);
      if (runs.empty() || runs.back().first != first) runs.emplace_back(first, 0);
      ++runs.back().second;
    }
    return runs;
  }

  static auto is_unbound() { return Each(Field(&ThreadPlace::cpu_numbers, IsEmpty())); }

  TempFolder root_;
};

TEST_F(Topology, TwoSocketsGetAThreadForEachCoreAndEqualShares) {
  write_two_sockets();
  const std::vector<Cpu> cpus = describe(0, 48);
  EXPECT_EQ(useful_threads(cpus), 24);
  EXPECT_THAT(runs_of(place_threads(cpus, 24)), ElementsAre(Pair(0, 12), Pair(12, 12)));
  EXPECT_THAT(runs_of(place_threads(cpus, 16)), ElementsAre(Pair(0, 8), Pair(12, 8)));
  EXPECT_THAT(runs_of(place_threads(cpus, 48)), ElementsAre(Pair(0, 24), Pair(12, 24)));
  EXPECT_THAT(place_threads(cpus, 12), is_unbound());
  EXPECT_THAT(place_threads(cpus, 49), is_unbound());
}

TEST_F(Topology, ASecondThreadWhoseFirstIsNotAllowedCountsAsACore) {
  write_two_sockets();
  EXPECT_EQ(useful_threads(describe(24, 24)), 24);
}

TEST_F(Topology, EfficiencyCoresComeAfterTheOthersAndBeforeSecondThreads) {
  write("cpu_atom/cpus", "16-23");
  for (int core = 0; core < 8; ++core) write_siblings(2 * core, 2 * core + 1);
  const std::vector<Cpu> cpus = describe(0, 24);
  EXPECT_EQ(useful_threads(cpus), 16);
  EXPECT_THAT(place_threads(cpus, 8), is_unbound());
  const std::vector<ThreadPlace> places = place_threads(cpus, 10);
  EXPECT_THAT(runs_of(places), ElementsAre(Pair(0, 8), Pair(16, 2)));
  EXPECT_EQ(places.back().speed, 0.5);
}

TEST_F(Topology, ArmsCapacitiesGiveTheSpeedsAndSmallDifferencesNone) {
  for (int cpu = 0; cpu < 8; ++cpu) {
    write(fmt::format("system/cpu/cpu{}/cpu_capacity", cpu), cpu < 4   ? "256"
                                                             : cpu < 6 ? "990"
                                                                       : "1024");
  }
  const std::vector<ThreadPlace> places = place_threads(describe(0, 8), 8);
  EXPECT_THAT(runs_of(places), ElementsAre(Pair(4, 4), Pair(0, 4)));
  EXPECT_EQ(places.back().speed, 0.25);
}

TEST_F(Topology, WithoutCapacitiesTheHighestClocksGiveTheSpeeds) {
  for (int cpu = 0; cpu < 4; ++cpu) {
    write(fmt::format("system/cpu/cpu{}/cpufreq/cpuinfo_max_freq", cpu),
          cpu < 2 ? "5000000" : "3900000");
  }
  EXPECT_EQ(place_threads(describe(0, 4), 4).back().speed, 0.75);
}

TEST_F(Topology, AMachineThatSaysNothingHasEqualCores) {
  EXPECT_EQ(useful_threads(describe(0, 32)), 32);
  EXPECT_THAT(place_threads(describe(0, 32), 32), is_unbound());
}

TEST(ThreadPool, BindsItsWorkersAndGivesASlowCoreAShortRun) {
  const int cpu = allowed_cpu_numbers().back();
  ThreadPool pool({{.speed = 1}, {.cpu_numbers = {cpu}, .speed = 0.25}});
  std::atomic<int> started = 0;
  std::array<int, 2> first_tasks = {-1, -1};
  std::vector<int> workers_cpus;
  // Each thread waits in its first task for the other, so neither takes the other's.
  pool.for_each(100, [&](int task, int thread) {
    if (first_tasks[thread] >= 0) return;
    first_tasks[thread] = task;
    if (thread == 1) workers_cpus = allowed_cpu_numbers();
    for (++started; started < 2;) std::this_thread::yield();
  });
  EXPECT_THAT(first_tasks, ElementsAre(0, 80));
  EXPECT_THAT(workers_cpus, ElementsAre(cpu));
}

TEST(ThreadPool, LooksAtFarFewerRunsThanTheSquareOfItsThreads) {
  constexpr int kThreads = 256;
  int looks = 0;
  for (int thread = 0; thread < kThreads; ++thread) {
    for (int at = 0; at < kThreads; at = ThreadPool::next_offset(thread, at)) ++looks;
  }
  EXPECT_LE(looks, 10 * kThreads);
}

}  // namespace
}  // namespace octavo
