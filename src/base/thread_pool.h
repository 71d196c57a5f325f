#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/topology.h"

namespace octavo {

// Persistent threads for loops that last microseconds. They spin briefly, then sleep.
//
// Each thread owns a run of consecutive tasks, which keeps its reads sequential, and then takes
// tasks from the far end of other runs. A loop over the same data gives a thread the same run, so
// memory that one loop has filled is on the node of the thread that reads it in the next.
class ThreadPool {
 public:
  // What a thread does while it spins, a short piece at a time. Returns false if there was none.
  using IdleWork = std::function<bool(int thread)>;

  // The caller of for_each is one of the `threads`.
  explicit ThreadPool(int threads, IdleWork idle_work = {});
  // A thread's run is as long as its core is fast. The caller stays where it is.
  explicit ThreadPool(const std::vector<ThreadPlace>& places, IdleWork idle_work = {});
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(runs_.size()); }

  // Calls work(task, thread) for each task below `tasks`, and returns when all are done. One
  // caller at a time; `work` must not throw. Allocates nothing.
  template <class Work>
  void for_each(int tasks, const Work& work) {
    run(tasks, {&work, [](const void* erased, int task, int thread) {
                  (*static_cast<const Work*>(erased))(task, thread);
                }});
  }

  // How far from its own the next run is that a thread looks at. A worker looks at a few, so that a
  // loop's cost does not grow with the square of the threads. The caller looks at all, so that it
  // never waits for a thread that the system has not yet given a core.
  static constexpr int next_offset(int thread, int offset) {
    return thread == 0 || offset == 0 ? offset + 1 : 2 * offset;
  }

 private:
  static constexpr size_t kCacheLineBytes = 64;

  struct Job {
    const void* work;
    void (*call)(const void* work, int task, int thread);
  };
  struct alignas(8) Range {
    int32_t begin;
    int32_t end;
  };
  struct alignas(kCacheLineBytes) Run {
    std::atomic<Range> unclaimed{Range{0, 0}};
  };

  void run(int tasks, Job job);
  void work_until_none_left(int thread);
  void wait_for_job_after(uint64_t seen, int thread);
  void announce_job();
  void serve(int thread);
  void stop();

  std::vector<Run> runs_;
  // Where each thread's run starts, in parts of the last entry.
  std::vector<int64_t> starts_;
  const IdleWork idle_work_;
  // Read only by a thread that holds a task, so while the job's caller is waiting.
  Job job_{};
  alignas(kCacheLineBytes) std::atomic<uint64_t> jobs_started_{0};
  alignas(kCacheLineBytes) std::atomic<int> unfinished_tasks_{0};
  alignas(kCacheLineBytes) std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace octavo
