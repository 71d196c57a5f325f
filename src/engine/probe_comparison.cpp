#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "engine/probes.h"

namespace octavo {
namespace {

// The short ones come where attention has two segments, and the last ones are alike, as decode
// steps are.
constexpr std::array kShortSteps = {64, 64, 5, 4, 3, 2, 1, 1, 1};
static_assert(std::accumulate(kShortSteps.begin(), kShortSteps.end(), 0) == kProbeTokens);

double relative_error(std::span<const float> got, std::span<const float> wanted) {
  OCTAVO_CHECK(got.size() == wanted.size());
  double differences = 0;
  double squares = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double difference = double{got[i]} - wanted[i];
    differences += difference * difference;
    squares += double{wanted[i]} * wanted[i];
  }
  return std::sqrt(differences / squares);
}

}  // namespace

std::vector<float> run_whole(const Probe& probe, const MakeBackend& make_backend) {
  return probe.run(*make_backend(probe.numerics), std::array{kProbeTokens});
}

std::string Agreement::fault(double tolerance) const {
  if (!(error <= tolerance)) {
    return fmt::format("the error is {:.1e}, and may be {:g}", error, tolerance);
  }
  return same_bits ? "" : "the size of a step changes the bits";
}

Agreement compare(const Probe& probe, const MakeBackend& make_backend,
                  std::span<const float> wanted) {
  const std::vector<float> whole = run_whole(probe, make_backend);
  const std::vector<float> stepped = probe.run(*make_backend(probe.numerics), kShortSteps);
  return {.error = relative_error(whole, wanted),
          .same_bits = std::ranges::equal(std::as_bytes(std::span(whole)),
                                          std::as_bytes(std::span(stepped)))};
}

}  // namespace octavo
