#include "ops/peak_columns.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

#include "base/arithmetic.h"
#include "base/mapped_file.h"

namespace octavo {
namespace {

constexpr size_t kMostColumns = 8;
// Times the usual column's peak. Normally distributed weights do not reach it.
constexpr float kLeastRatio = 2;

struct ThreadPeaks {
  std::vector<float> peaks;
  std::vector<float> row;
  std::vector<std::byte> stored;
};

// What cannot be read or is not finite is left for the packer to refuse.
void raise_peaks(const QuantizedTensor& part, IndexRange rows, ThreadPeaks& own) {
  std::span<const std::byte> stored = part.row_bytes(rows.first, rows.count);
  if (part.file) {
    own.stored.resize(stored.size());
    if (!part.file->copy(stored, own.stored.data())) return;
    stored = own.stored;
  }
  for (int row = 0; row < rows.count; ++row) {
    part.dequantize_row(rows.first + row, stored.subspan(row * part.row_stride_bytes()), own.row);
    std::ranges::transform(own.peaks, own.row, own.peaks.begin(),
                           [](float peak, float value) { return std::max(peak, std::abs(value)); });
  }
}

std::vector<float> peaks_of(const LinearSpec& spec, ThreadPool& pool) {
  constexpr int kTaskRows = 16;
  std::vector<float> peaks(spec.inputs());
  std::vector<ThreadPeaks> threads(pool.threads(), {.peaks = peaks, .row = peaks});
  for (const QuantizedTensor& part : spec.parts) {
    part.make_values();
    for (ThreadPeaks& own : threads) own.stored.reserve(kTaskRows * part.row_stride_bytes());
    pool.for_each(divide_up(part.rows, kTaskRows), [&](int task, int thread) {
      const int first = task * kTaskRows;
      raise_peaks(part, {first, std::min(kTaskRows, part.rows - first)}, threads[thread]);
    });
  }
  for (const ThreadPeaks& own : threads) {
    for (size_t i = 0; i < peaks.size(); ++i) peaks[i] = std::max(peaks[i], own.peaks[i]);
  }
  return peaks;
}

using Block = std::array<float, kRotationWidth>;

// The Hadamard matrix, which is its own transpose.
constexpr auto kSigns = [] {
  std::array<Block, kRotationWidth> signs{};
  for (unsigned row = 0; row < kRotationWidth; ++row) {
    for (unsigned i = 0; i < kRotationWidth; ++i)
      signs[row][i] = std::popcount(row & i) % 2 == 0 ? 1 : -1;
  }
  return signs;
}();

// Moves one code after another for as long as that lowers the sum of the squared errors, where each
// of the columns counts kRotationWidth times more than any other. Errors are in steps.
void cancel_in_block(std::span<const int> columns, Block errors, int8_t* codes) {
  // Half the derivative of that sum by each code.
  Block slopes = errors;
  for (const int column : columns) {
    const Block& signs = kSigns[column % kRotationWidth];
    float error = 0;
    for (int i = 0; i < kRotationWidth; ++i) error += signs[i] * errors[i];
    for (int i = 0; i < kRotationWidth; ++i) slopes[i] += signs[i] * error;
  }
  const float curvature = 1 + static_cast<float>(columns.size());
  for (int moves = 0; moves < kRotationWidth; ++moves) {
    int best = 0;
    float steepest = 0;
    for (int i = 0; i < kRotationWidth; ++i) {
      const bool may_move = slopes[i] > 0 ? codes[i] > -127 : codes[i] < 127;
      if (may_move && std::abs(slopes[i]) > steepest) {
        best = i;
        steepest = std::abs(slopes[i]);
      }
    }
    if (2 * steepest <= curvature) return;
    const float step = slopes[best] > 0 ? -1 : 1;
    codes[best] = static_cast<int8_t>(codes[best] + step);
    slopes[best] += step;
    for (const int column : columns) {
      const Block& signs = kSigns[column % kRotationWidth];
      for (int i = 0; i < kRotationWidth; ++i) slopes[i] += signs[i] * signs[best] * step;
    }
  }
}

}  // namespace

PeakColumns::PeakColumns(const LinearSpec& spec, const Numerics& numerics, ThreadPool& pool) {
  if (!numerics.spares_first_rows(spec) || spec.input_norm ||
      numerics.weight_dtype(spec) != DType::kInt8)
    return;
  std::vector<std::pair<float, int>> ranking;
  for (const float peak : peaks_of(spec, pool)) ranking.emplace_back(peak, ranking.size());
  std::ranges::sort(ranking, std::greater());
  const float usual = ranking[ranking.size() / 2].first;
  for (const auto& [peak, column] : ranking) {
    if (columns_.size() == kMostColumns || peak <= kLeastRatio * usual) break;
    columns_.push_back(column);
  }
  std::ranges::sort(columns_);
}

void PeakColumns::cancel_errors(std::span<const float> rotated, float scale, int8_t* codes) const {
  if (!std::isnormal(scale)) return;
  for (auto first = columns_.begin(); first != columns_.end();) {
    const int start = *first / kRotationWidth * kRotationWidth;
    const auto end = std::lower_bound(first, columns_.end(), start + kRotationWidth);
    Block errors;
    for (int i = 0; i < kRotationWidth; ++i)
      errors[i] = codes[start + i] - rotated[start + i] / scale;
    cancel_in_block({first, end}, errors, codes + start);
    first = end;
  }
}

}  // namespace octavo
