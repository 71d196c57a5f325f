#include "base/thread_pool.h"

#include <chrono>
#include <system_error>

#include "base/error.h"

namespace octavo {
namespace {

// Longer than the gap between two steps, so that generation never pays for a wake-up.
constexpr std::chrono::microseconds kSpinTime{500};

// Spins for some microseconds, then offers the core to whoever else wants it.
template <class Condition>
bool spin_until(const Condition& condition) {
  constexpr int kSpins = 512;
  for (int spin = 0; spin < kSpins; ++spin) {
    if (condition()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : runs_(threads) {
  OCTAVO_CHECK(threads >= 1);
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back(&ThreadPool::serve, this, thread);
    }
  } catch (const std::system_error& error) {
    stop();
    throw_input_error("Cannot start {} threads: {}. Lower --threads.", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  announce_job();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int tasks, Job job) {
  if (tasks <= 1 || threads() == 1) {
    for (int task = 0; task < tasks; ++task) job.call(job.work, task, 0);
    return;
  }
  job_ = job;
  unfinished_tasks_.store(tasks, std::memory_order_relaxed);
  const auto boundary = [&](int64_t thread) {
    return static_cast<int32_t>((tasks * thread + threads() - 1) / threads());
  };
  for (int thread = 0; thread < threads(); ++thread) {
    runs_[thread].unclaimed.store({boundary(thread), boundary(thread + 1)},
                                  std::memory_order_release);
  }
  announce_job();
  work_until_none_left(0);
  while (!spin_until([&] { return unfinished_tasks_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::announce_job() {
  ++jobs_started_;
  if (sleepers_ == 0) return;
  const std::lock_guard lock(mutex_);
  wake_.notify_all();
}

void ThreadPool::work_until_none_left(int thread) {
  int finished = 0;
  for (int offset = 0; offset < threads(); ++offset) {
    const bool own = offset == 0;
    std::atomic<Range>& unclaimed = runs_[(thread + offset) % threads()].unclaimed;
    Range range = unclaimed.load(std::memory_order_relaxed);
    while (range.begin < range.end) {
      const Range rest = {range.begin + (own ? 1 : 0), range.end - (own ? 0 : 1)};
      if (!unclaimed.compare_exchange_weak(range, rest, std::memory_order_acquire)) continue;
      job_.call(job_.work, own ? range.begin : rest.end, thread);
      ++finished;
      range = rest;
    }
  }
  if (finished > 0) unfinished_tasks_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::wait_for_job_after(uint64_t seen) {
  const auto has_job = [&] { return jobs_started_ != seen; };
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    if (spin_until(has_job)) return;
  } while (std::chrono::steady_clock::now() < deadline);

  std::unique_lock lock(mutex_);
  ++sleepers_;
  wake_.wait(lock, has_job);
  --sleepers_;
}

void ThreadPool::serve(int thread) {
  for (uint64_t seen = 0;;) {
    wait_for_job_after(seen);
    seen = jobs_started_;
    if (stopping_) return;
    work_until_none_left(thread);
  }
}

}  // namespace octavo
