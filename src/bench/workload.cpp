#include "bench/workload.h"

#include <algorithm>
#include <deque>

#include "base/log.h"
#include "bench/filler.h"
#include "bench/together.h"

namespace octavo::bench {
namespace {

constexpr int kWarmUpTokens = 32;

// Six digits, the fastest changing first. Tokenizers split all runs of six digits alike.
std::string opening(unsigned number) {
  std::string digits = fmt::format("{:06}", number % 1'000'000);
  std::ranges::reverse(digits);
  return digits + ". ";
}

class Runner {
 public:
  Runner(const Target& target, const Workload& workload, unsigned first_number)
      : target_(target), workload_(workload), next_number_(first_number) {
    Client& client = clients_.emplace_back(target);
    const std::string start = opening(next_number_++);
    filler_ = fit_filler(start, workload.prompt_tokens, 0, [&](const std::string& text) {
                return client.count_tokens(text);
              }).text.substr(start.size());
  }

  void warm_up() { run_round(1, std::min(kWarmUpTokens, workload_.output_tokens)); }

  Level run_level(int concurrency) {
    Level level{.concurrency = concurrency};
    for (int round = 1; round <= workload_.repeats; ++round) {
      const Level done = run_round(concurrency, workload_.output_tokens);
      std::ranges::for_each(done.streams, check_rate_exists);
      level.streams.insert(level.streams.end(), done.streams.begin(), done.streams.end());
      level.seconds += done.seconds;
      log_info("Concurrency {}, run {} of {}: {:.1f} s", concurrency, round, workload_.repeats,
               done.seconds);
    }
    return level;
  }

 private:
  static void check_rate_exists(const StreamTiming& stream) {
    if (!stream.gaps_s.empty() && stream.output_tokens > stream.first_chunk_tokens) return;
    throw_input_error(
        "The server sent all of its {} tokens in the first chunk, so there is no rate to measure. "
        "Raise --output-tokens, and check that it streams and follows ignore_eos.",
        stream.output_tokens);
  }

  Level run_round(int concurrency, int output_tokens) {
    while (std::ssize(clients_) < concurrency) clients_.emplace_back(target_);
    Level round;
    round.streams = run_together(concurrency, [&](int i) {
      return clients_[i].stream(opening(next_number_ + i) + filler_, output_tokens);
    });
    next_number_ += concurrency;
    round.seconds = seconds_spanned(round.streams);
    return round;
  }

  const Target& target_;
  const Workload& workload_;
  unsigned next_number_;
  std::string filler_;
  std::deque<Client> clients_;
};

}  // namespace

void check_fit(const Workload& workload, std::optional<int> context_tokens) {
  if (!context_tokens || workload.prompt_tokens + workload.output_tokens <= *context_tokens) return;
  throw_input_error(
      "{} tokens of prompt and {} of output do not fit the context of {}. Lower --prompt-tokens or "
      "--output-tokens.",
      workload.prompt_tokens, workload.output_tokens, *context_tokens);
}

std::vector<Level> measure_speed(const Target& target, const Workload& workload,
                                 unsigned first_number) {
  check_fit(workload, target.context_tokens);
  Runner runner(target, workload, first_number);
  log_info("Warming up.");
  runner.warm_up();
  std::vector<Level> levels = {runner.run_level(1)};
  for (const int concurrency : workload.concurrency) {
    if (concurrency > 1) levels.push_back(runner.run_level(concurrency));
  }
  return levels;
}

}  // namespace octavo::bench
