#include "base/thread_pool.h"

#include <pthread.h>

#include <chrono>
#include <cmath>
#include <system_error>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/turns.h"

namespace octavo {
namespace {

// Longer than the gap between two steps, so that generation never pays for a wake-up.
constexpr std::chrono::microseconds kSpinTime{500};

// Spins for some microseconds, then offers the core to whoever else wants it.
template <class Condition>
bool spin_until(const Condition& condition, const ThreadPool::IdleWork& idle_work, int thread) {
  constexpr int kSpins = 512;
  for (int spin = 0; spin < kSpins; ++spin) {
    if (condition()) return true;
    if (idle_work && idle_work(thread)) continue;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

// If the system refuses, the thread runs anywhere, which is only slower.
void bind(std::thread& thread, const std::vector<int>& cpu_numbers) {
  if (cpu_numbers.empty()) return;
  cpu_set_t mask{};
  for (const int number : cpu_numbers) CPU_SET(number, &mask);
  ::pthread_setaffinity_np(thread.native_handle(), sizeof mask, &mask);
}

}  // namespace

ThreadPool::ThreadPool(int threads, IdleWork idle_work)
    : ThreadPool(
          place_threads(describe_cpus(threads > 1 ? allowed_cpu_numbers() : std::vector<int>()),
                        threads),
          std::move(idle_work)) {}

ThreadPool::ThreadPool(const std::vector<ThreadPlace>& places, IdleWork idle_work)
    : runs_(places.size()), starts_(1), idle_work_(std::move(idle_work)) {
  const auto threads = static_cast<int>(places.size());
  OCTAVO_CHECK(threads >= 1);
  constexpr int kWholeShare = 64;
  for (const ThreadPlace& place : places) {
    starts_.push_back(starts_.back() + std::lround(kWholeShare * place.speed));
  }
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back(&ThreadPool::serve, this, thread);
      bind(workers_.back(), places[thread].cpu_numbers);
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
  offer_turn();
  if (tasks <= 1 || threads() == 1) {
    for (int task = 0; task < tasks; ++task) job.call(job.work, task, 0);
    return;
  }
  job_ = job;
  unfinished_tasks_.store(tasks, std::memory_order_relaxed);
  const auto boundary = [&](int thread) {
    return static_cast<int32_t>(divide_up(tasks * starts_[thread], starts_.back()));
  };
  for (int thread = 0; thread < threads(); ++thread) {
    runs_[thread].unclaimed.store({boundary(thread), boundary(thread + 1)},
                                  std::memory_order_release);
  }
  announce_job();
  work_until_none_left(0);
  const auto is_done = [&] { return unfinished_tasks_.load(std::memory_order_acquire) == 0; };
  while (!spin_until(is_done, idle_work_, 0)) {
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
  for (int offset = 0; offset < threads(); offset = next_offset(thread, offset)) {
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

void ThreadPool::wait_for_job_after(uint64_t seen, int thread) {
  const auto has_job = [&] { return jobs_started_ != seen; };
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    if (spin_until(has_job, idle_work_, thread)) return;
  } while (std::chrono::steady_clock::now() < deadline);

  std::unique_lock lock(mutex_);
  ++sleepers_;
  wake_.wait(lock, has_job);
  --sleepers_;
}

void ThreadPool::serve(int thread) {
  for (uint64_t seen = 0;;) {
    wait_for_job_after(seen, thread);
    seen = jobs_started_;
    if (stopping_) return;
    work_until_none_left(thread);
  }
}

}  // namespace octavo
