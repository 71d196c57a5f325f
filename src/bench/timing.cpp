#include "bench/timing.h"

#include <algorithm>
#include <cmath>

namespace octavo::bench {

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

double seconds_spanned(std::span<const StreamTiming> streams) {
  const Clock::time_point start = std::ranges::min(streams, {}, &StreamTiming::sent).sent;
  double seconds = 0;
  for (const StreamTiming& stream : streams) {
    seconds = std::max(seconds, seconds_between(start, stream.sent) + stream.end_s);
  }
  return seconds;
}

double percentile(std::span<const double> sorted, double percent) {
  const double place = percent / 100 * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - static_cast<double>(below));
}

}  // namespace octavo::bench
