#include "bench/machine_limits.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "base/memory_block.h"
#include "base/thread_pool.h"
#include "bench/peak_loops.h"
#include "bench/timing.h"

namespace octavo::bench {
namespace {

constexpr size_t kLineWords = 64 / sizeof(uint64_t);
constexpr size_t kReadStreams = 4;

// Each thread calls work(its number) once in a pass.
template <class Work>
double best_seconds(ThreadPool& pool, const Work& work) {
  constexpr int kPasses = 12;
  double best = INFINITY;
  for (int pass = 0; pass < kPasses; ++pass) {
    const Clock::time_point start = Clock::now();
    pool.for_each(pool.threads(), [&](int task, int /*thread*/) { work(task); });
    best = std::min(best, seconds_between(start, Clock::now()));
  }
  return best;
}

// One stream a thread leaves line-fill buffers idle; four with prefetch fill them. One word brings
// its whole cache line.
uint64_t read_lines(const uint64_t* words, size_t stream_words) {
  constexpr size_t kAheadWords = 16 * kLineWords;
  uint64_t sum = 0;
  for (size_t at = 0; at < stream_words; at += kLineWords) {
    const size_t ahead = std::min(at + kAheadWords, stream_words - 1);
#pragma GCC unroll 4
    for (size_t stream = 0; stream < kReadStreams; ++stream) {
      __builtin_prefetch(words + stream * stream_words + ahead, 0, 2);
      sum += words[stream * stream_words + at];
    }
  }
  return sum;
}

double measure_read_gb_s(ThreadPool& pool) {
  // Far more than the caches of these threads hold.
  const uint64_t threads = pool.threads();
  const uint64_t wanted_bytes = std::max(uint64_t{600} << 20, threads * (uint64_t{32} << 20));
  const uint64_t lines = std::min(wanted_bytes, available_memory_bytes() / 2) / 64;
  const size_t stream_words = std::max<uint64_t>(lines / threads / kReadStreams, 1) * kLineWords;
  const size_t share_words = stream_words * kReadStreams;

  const MemoryBlock block(threads * share_words * sizeof(uint64_t), MemoryBlock::Pages::kHuge);
  const auto share = [&](int task) { return block.as<uint64_t>() + task * share_words; };
  // Pages that were never written would all be one page of zeros.
  pool.for_each(pool.threads(), [&](int task, int /*thread*/) {
    std::memset(share(task), 1, share_words * sizeof(uint64_t));
  });
  std::atomic<uint64_t> kept_sum = 0;
  const double seconds =
      best_seconds(pool, [&](int task) { kept_sum += read_lines(share(task), stream_words); });
  return static_cast<double>(threads * share_words * sizeof(uint64_t)) / seconds / 1e9;
}

double measure_giga_ops(ThreadPool& pool, PeakLoop loop) {
  constexpr int64_t kRounds = 4'000'000;
  const double seconds = best_seconds(pool, [&](int /*task*/) { loop.run(kRounds); });
  return static_cast<double>(pool.threads() * kRounds * loop.ops_per_round) / seconds / 1e9;
}

}  // namespace

MachineLimits measure_limits(Isa isa, int threads) {
  ThreadPool pool(threads);
  MachineLimits limits{.read_gb_s = measure_read_gb_s(pool)};
  if (const std::optional<PeakLoops> loops = peak_loops(isa)) {
    limits.arithmetic = {measure_giga_ops(pool, loops->int8), measure_giga_ops(pool, loops->fp32)};
  }
  return limits;
}

double decode_bytes_per_token(const TokenCost& cost, RequestSize size) {
  const double positions = size.prompt_tokens + size.output_tokens / 2;
  return cost.fixed_bytes + cost.kv_bytes_per_position * positions +
         cost.window_bytes_per_position * std::min<double>(positions, cost.window);
}

double arithmetic_seconds(const TokenCost& cost, RequestSize size, ArithmeticRates rates) {
  const auto seconds = [&](Arithmetic work) {
    return (work.int8_ops / rates.int8_gop_s + work.float_ops / rates.float_gflop_s) / 1e9;
  };
  // The last token of the output is never an input.
  const double inputs = size.prompt_tokens + size.output_tokens - 1;
  const double attended = inputs * (inputs + 1) / 2;
  const double beyond = std::max(inputs - cost.window, 0.0);
  const double in_windows = attended - beyond * (beyond + 1) / 2;
  return inputs * seconds(cost.layers) + size.output_tokens * seconds(cost.head) +
         seconds({.float_ops = attended * cost.attention_ops_per_position +
                               in_windows * cost.window_ops_per_position});
}

}  // namespace octavo::bench
