// What is measured of a stream, and the formulas over it.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace octavo::bench {

using Clock = std::chrono::steady_clock;

double seconds_between(Clock::time_point start, Clock::time_point end);

struct StreamTiming {
  int prompt_tokens = 0;
  // Of those, how many the server says it had cached.
  std::optional<int> cached_tokens;
  int output_tokens = 0;
  int first_chunk_tokens = 0;
  Clock::time_point sent;
  // Both count from then.
  double first_chunk_s = 0;
  double end_s = 0;
  // Between each chunk of text and the next.
  std::vector<double> gaps_s;

  double ttft_ms() const { return 1000 * first_chunk_s; }
  double tok_s_out() const {
    return (output_tokens - first_chunk_tokens) / (end_s - first_chunk_s);
  }
  double tok_s_total() const { return (prompt_tokens + output_tokens) / end_s; }
  double tok_s_end_to_end() const { return output_tokens / end_s; }
  double tok_s_prefill() const {
    return (prompt_tokens - cached_tokens.value_or(0)) / first_chunk_s;
  }
};

// From the first request to the end of the last stream.
double seconds_spanned(std::span<const StreamTiming> streams);

// Rounds of streams, where each round starts `concurrency` of them at once.
struct Level {
  int concurrency = 0;
  std::vector<StreamTiming> streams;
  double seconds = 0;

  // `figure` is a member of StreamTiming, or a function of one.
  template <class Figure>
  double mean(Figure figure) const {
    double sum = 0;
    for (const StreamTiming& stream : streams) sum += std::invoke(figure, stream);
    return sum / static_cast<double>(streams.size());
  }
  double requests_per_s() const { return static_cast<double>(streams.size()) / seconds; }
};

// Linear between the two nearest values, as NumPy's. `sorted` is not empty.
double percentile(std::span<const double> sorted, double percent);

}  // namespace octavo::bench
