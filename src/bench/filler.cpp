#include "bench/filler.h"

#include <algorithm>
#include <cmath>
#include <string_view>

namespace octavo::bench {
namespace {

// Saved baselines hold the hash of an answer to this text, so it must not change.
constexpr std::string_view kPassage =
    "A printer lays a large sheet on the press and prints eight pages on each side of it. The "
    "binder folds the sheet three times, so that the pages fall into their order, and sews it to "
    "the others along the spine. When the glue has dried, the edges are trimmed and the book is "
    "set between its boards. A careful shop keeps a note of the paper, the ink and the weather, "
    "because a damp morning can stretch a sheet and spoil the work of a whole week. ";

constexpr int kMaxCounts = 24;
// Bounds the text for a server whose counts make no sense.
constexpr double kMaxBytesPerToken = 16;

}  // namespace

std::string filler(size_t size_bytes) {
  std::string text;
  while (text.size() < size_bytes) text += kPassage.substr(0, size_bytes - text.size());
  return text;
}

// Tokens are nearly proportional to bytes, so each guess lands close. That matters where a count
// costs a prefill, or fails for a text that is longer than the context.
FittedText fit_filler(const std::string& start, int tokens, int slack,
                      const std::function<int(const std::string&)>& count) {
  FittedText best{start + filler(1)};
  best.tokens = count(best.text);
  const int start_tokens = best.tokens;
  const double aim = tokens - slack / 2.0;
  double fits_bytes = 1;
  double too_long_bytes = kMaxBytesPerToken * tokens;
  double guess_bytes = 1 + aim - start_tokens;
  for (int i = 0; i < kMaxCounts && best.tokens < tokens - slack; ++i) {
    if (too_long_bytes - fits_bytes < 2) break;
    const double bytes = std::clamp(std::round(guess_bytes), fits_bytes + 1, too_long_bytes - 1);
    const std::string text = start + filler(static_cast<size_t>(bytes));
    const int found = count(text);
    (found > tokens ? too_long_bytes : fits_bytes) = bytes;
    if (found <= tokens && found >= best.tokens) best = {text, found};
    guess_bytes = bytes + (aim - found) * bytes / std::max(found - start_tokens, 1);
  }
  return best;
}

}  // namespace octavo::bench
