#include "quantize/calibration/statistics.h"

#include <memory>
#include <numeric>

#include "base/arithmetic.h"

namespace octavo {
namespace {

// Products between blocks are left out, so that time and memory grow only linearly with a layer's
// width.
constexpr int kMaxBlockChannels = 1024;

}  // namespace

GramBlock::GramBlock(int first_channel, int channels)
    : first_channel_(first_channel),
      channels_(channels),
      sums_(static_cast<size_t>(channels) * round_up(channels, kPanelWidth)) {}

void GramBlock::add(Workers& workers, const FloatMatrix& rows, int first_row, int row_count) {
  const int panels = divide_up(channels_, kPanelWidth);
  // An odd number of cache lines keeps the rows out of one another's cache sets.
  const int stride = round_up(row_count, 32) + 16;
  const auto transposed =
      std::make_unique_for_overwrite<float[]>(static_cast<size_t>(channels_) * stride);
  std::vector<float> paneled(static_cast<size_t>(panels) * row_count * kPanelWidth);
  workers.for_each_run(channels_, kPanelWidth, [&](int first, int end) {
    for (int row = 0; row < row_count; ++row) {
      const float* values = &rows.row(first_row + row)[first_channel_];
      std::copy(values + first, values + end, &paneled[first * row_count + row * kPanelWidth]);
      for (int i = first; i < end; ++i) transposed[i * stride + row] = values[i];
    }
  });
  workers.for_each_run(channels_, kPanelWidth, [&](int first, int end) {
    workers.add_product(transposed.get(), stride, end, &paneled[first * row_count], row_count,
                        &sums_[first * channels_]);
  });
}

void GramBlock::add(const GramBlock& other, float factor) {
  for (size_t i = 0; i < sums_.size(); ++i) sums_[i] += factor * other.sums_[i];
}

InputStatistics::InputStatistics(int channels) : maxima(channels), examples{.columns = channels} {
  if (channels == 0) return;
  const int step =
      round_up(divide_up(channels, divide_up(channels, kMaxBlockChannels)), kPanelWidth);
  for (int first = 0; first < channels; first += step) {
    gram.emplace_back(first, std::min(step, channels - first));
  }
}

void InputStatistics::add_products(Workers& workers, const FloatMatrix& rows) {
  // A panel of this many stays in the first-level cache.
  constexpr int kMostRows = 160;
  const int count = rows.rows();
  if (count == 0) return;
  const int step = divide_up(count, divide_up(count, kMostRows));
  for (GramBlock& block : gram) {
    for (int first = 0; first < count; first += step) {
      block.add(workers, rows, first, std::min(step, count - first));
    }
  }
  gram_tokens += count;
}

void InputStatistics::lean_on(const InputStatistics& other, int tokens) {
  const auto mean_energy = [](const InputStatistics& of) {
    const std::vector<float> each = of.energies();
    return std::accumulate(each.begin(), each.end(), 0.0F) / static_cast<float>(of.gram_tokens);
  };
  const float factor = mean_energy(*this) / mean_energy(other) * static_cast<float>(tokens) /
                       static_cast<float>(other.gram_tokens);
  if (!std::isfinite(factor)) return;
  for (size_t i = 0; i < gram.size(); ++i) gram[i].add(other.gram[i], factor);
  gram_tokens += tokens;
}

std::vector<float> InputStatistics::energies() const {
  std::vector<float> diagonal;
  for (const GramBlock& block : gram) {
    for (int i = 0; i < block.channels(); ++i) diagonal.push_back(block.at(i, i));
  }
  return diagonal;
}

}  // namespace octavo
