// Where a server did other work than the workload asked for, which makes its figures uncertain.
#include <fmt/core.h>

#include <algorithm>

#include "bench/record.h"

namespace octavo::bench {

std::vector<std::string> find_deviations(const Measurement& measurement) {
  const Workload& asked = measurement.workload;
  std::vector<StreamTiming> streams;
  for (const Level& level : measurement.levels) {
    streams.insert(streams.end(), level.streams.begin(), level.streams.end());
  }
  std::vector<std::string> deviations;
  const auto check = [&](int StreamTiming::* tokens, int wanted, const char* what) {
    const auto other =
        std::ranges::find_if(streams, [&](auto& one) { return one.*tokens != wanted; });
    if (other == streams.end()) return;
    deviations.push_back(fmt::format("{} had {} tokens, not {}.", what, (*other).*tokens, wanted));
  };
  check(&StreamTiming::prompt_tokens, asked.prompt_tokens, "A prompt");
  check(&StreamTiming::output_tokens, asked.output_tokens, "An output");
  // Prompts share their first few tokens at most.
  constexpr int kHarmlessTokens = 8;
  const auto cached = std::ranges::max(streams, {}, &StreamTiming::cached_tokens).cached_tokens;
  if (cached > kHarmlessTokens) {
    deviations.push_back(fmt::format("The server had {} tokens of a prompt cached.", *cached));
  }
  const auto came_at_once = [](const StreamTiming& one) {
    return std::ranges::max(one.gaps_s) == 0;
  };
  if (std::ranges::any_of(streams, came_at_once)) {
    deviations.emplace_back(
        "A stream came in one piece, as from a proxy that buffers, so its rates mean little.");
  }
  if (measurement.had_drafts) {
    deviations.emplace_back(
        "The server checked drafts, so its decode is not plain decode, and depends on the text. "
        "Octavo makes none with --no-speculation.");
  }
  return deviations;
}

}  // namespace octavo::bench
