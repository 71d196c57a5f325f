#include "base/picture.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/work_watch.h"

namespace octavo {
namespace {

// Catmull and Rom's.
double cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((x - 5) * x + 8) * x * -0.5 + 2 : 0;
}

// How each place along one side is made from a run of the old places. Weights have 16 bits, as in
// torchvision: with exact ones, two passes can end two levels away from it.
struct Resampling {
  struct Taps {
    int first = 0;
    std::vector<double> exact;
    std::vector<int32_t> weights;
  };

  Resampling(int from, int to) : places(to) {
    const double step = static_cast<double>(from) / to;
    const double stretch = std::max(step, 1.0);
    double largest = 0;
    for (int place = 0; place < to; ++place) {
      const double centre = step * (place + 0.5);
      Taps& taps = places[place];
      taps.first = std::max(0, static_cast<int>(std::floor(centre - 2 * stretch + 0.5)));
      const int end = std::min(from, static_cast<int>(std::floor(centre + 2 * stretch + 0.5)));
      for (int at = taps.first; at < end; ++at)
        taps.exact.push_back(cubic((at - centre + 0.5) / stretch));
      const double sum = std::accumulate(taps.exact.begin(), taps.exact.end(), 0.0);
      for (double& weight : taps.exact) largest = std::max(largest, weight /= sum);
    }
    while (shift < 22 && std::lround(std::ldexp(largest, shift + 1)) <= INT16_MAX) ++shift;
    for (Taps& taps : places) {
      for (const double weight : std::exchange(taps.exact, {}))
        taps.weights.push_back(static_cast<int32_t>(std::lround(std::ldexp(weight, shift))));
    }
  }

  // The old places are `stride` apart.
  uint8_t level(int place, const uint8_t* old, size_t stride) const {
    const Taps& taps = places[place];
    int32_t sum = 1 << (shift - 1);
    for (size_t i = 0; i < taps.weights.size(); ++i)
      sum += taps.weights[i] * old[(taps.first + i) * stride];
    return static_cast<uint8_t>(std::clamp(sum >> shift, 0, 255));
  }

  std::vector<Taps> places;
  int shift = 1;
};

// Only one side differs.
Picture resampled(Picture old, PictureSize size) {
  if (size == old.size) return old;
  const bool across = size.width != old.size.width;
  const Resampling side =
      across ? Resampling(old.size.width, size.width) : Resampling(old.size.height, size.height);
  check_in(old.levels.size() + size.pixels() * Picture::kChannels);
  Picture picture = {size, std::vector<uint8_t>(size.pixels() * Picture::kChannels)};
  const size_t stride = across ? old.index_of(1, 0) : old.index_of(0, 1);
  uint8_t* out = picture.levels.data();
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      const uint8_t* line = &old.levels[across ? old.index_of(0, y) : old.index_of(x, 0)];
      for (int channel = 0; channel < Picture::kChannels; ++channel)
        *out++ = side.level(across ? x : y, line + channel, stride);
    }
  }
  return picture;
}

}  // namespace

Picture resized(Picture picture, PictureSize size) {
  const PictureSize halfway = {size.width, picture.size.height};
  return resampled(resampled(std::move(picture), halfway), size);
}

}  // namespace octavo
