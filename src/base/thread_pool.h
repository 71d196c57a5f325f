#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace octavo {

// Persistent threads for loops that last microseconds. They spin briefly, then sleep.
//
// Each thread owns a run of consecutive tasks, which keeps its reads sequential, and then takes
// tasks from the far end of the others' runs. So a loop never waits for a thread that the system
// has not yet given a core.
class ThreadPool {
 public:
  // The caller of for_each is one of the `threads`.
  explicit ThreadPool(int threads);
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
  void wait_for_job_after(uint64_t seen);
  void announce_job();
  void serve(int thread);
  void stop();

  std::vector<Run> runs_;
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
