#include "ops/int4_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "base/machine.h"
#include "ops/numerics.h"

namespace octavo {
namespace {

constexpr int kOffsets = 1 << kOffsetBits;
constexpr int kLargestBlockScale = 256 / kOffsets;
// The table's levels lie around this, and reach that far from it. An offset adds up to 3.5.
constexpr float kMiddleOffset = 3.5F;
constexpr float kTableReach = 27.5F;

// The search counts in sixteenths of the table's unit, so that it fits in 16 bits.
constexpr int kFine = 16;
constexpr int kTrials = 32;
constexpr int kTriedOffsets = 5;

[[gnu::always_inline]] inline int16_t high_product(int16_t a, int16_t b) {
  return static_cast<int16_t>(a * b >> 16);
}

// Of the eight levels on one side: 1.5, 4.5, 7.5, 10.5, 13.5, 17.5, 22.5 and 27.5.
[[gnu::always_inline]] inline int16_t nearest_level(int16_t magnitude) {
  const int16_t inner = high_product(magnitude, 65536 / (3 * kFine));
  const int16_t outer = high_product(static_cast<int16_t>(magnitude + 132), 862);
  return std::min<int16_t>(std::min(inner, outer), 7);
}

[[gnu::always_inline]] inline int16_t level_at(int16_t index) {
  return std::max(static_cast<int16_t>(3 * kFine * index + 3 * kFine / 2),
                  static_cast<int16_t>(5 * kFine * index - 15 * kFine / 2));
}

// The least scale with which the table reaches all of a block's values.
[[gnu::always_inline]] inline float least_scale(float low, float high) {
  return std::max((high - low) / (2 * kTableReach),
                  std::max(high, -low) / (kTableReach + kMiddleOffset));
}

// As integers, floats of one sign keep their order, and loops over those are vectorised.
[[gnu::always_inline]] inline std::pair<float, float> range_of(const float* block) {
  const auto key = [](int32_t bits) { return bits < 0 ? bits ^ INT32_MAX : bits; };
  int32_t low = INT32_MAX;
  int32_t high = INT32_MIN;
  for (int i = 0; i < kInt4BlockColumns; ++i) {
    low = std::min(low, key(std::bit_cast<int32_t>(block[i])));
    high = std::max(high, key(std::bit_cast<int32_t>(block[i])));
  }
  return {std::bit_cast<float>(key(low)), std::bit_cast<float>(key(high))};
}

// Tries the scales and offsets around the obvious ones, side by side. The best of so many has a
// third less error than the obvious one. Returns the block's byte.
[[gnu::always_inline]] inline uint8_t round_block(const float* block, float per_unit,
                                                  uint8_t* codes) {
  const auto [low, high] = range_of(block);
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative, and lround is a call.
  const auto nearest = static_cast<int>(least_scale(low, high) * per_unit + 0.5F);
  const int usual = std::clamp(nearest, 1, kLargestBlockScale);
  const float to_levels = per_unit / static_cast<float>(usual);
  const int middle = static_cast<int>(kOffsets / 2.0F + (high + low) / 4 * to_levels);
  const int first_offset = std::clamp(middle - kTriedOffsets / 2, 0, kOffsets - kTriedOffsets);
  const int first_scale = std::max(usual - 3, (4 * usual + 4) / 5);

  int16_t values[kInt4BlockColumns];
  for (int i = 0; i < kInt4BlockColumns; ++i) {
    values[i] = static_cast<int16_t>(static_cast<int>(block[i] * (to_levels * 256)));
  }
  int scales[kTrials];
  int16_t ratios[kTrials];
  int16_t shifts[kTrials];
  for (int t = 0; t < kTrials; ++t) {
    scales[t] = std::min(first_scale + t / kTriedOffsets, kLargestBlockScale);
    ratios[t] = static_cast<int16_t>(
        static_cast<int>(static_cast<float>(256 * kFine * usual) / static_cast<float>(scales[t])));
    shifts[t] = static_cast<int16_t>((2 * (first_offset + t % kTriedOffsets) - 7) * kFine / 2);
  }
  uint16_t errors[kTrials] = {};
#pragma GCC unroll 1
  for (const int16_t value : values) {
#pragma GCC unroll 1
    for (int t = 0; t < kTrials; ++t) {
      const auto shifted = static_cast<int16_t>(high_product(value, ratios[t]) - shifts[t]);
      const int16_t magnitude = std::max<int16_t>(shifted, static_cast<int16_t>(-shifted));
      const auto error = static_cast<uint16_t>(std::min<int16_t>(
          static_cast<int16_t>(magnitude - level_at(nearest_level(magnitude))), 255));
      errors[t] += static_cast<uint16_t>(uint32_t{error} * error) >> 5;
    }
  }
  uint32_t best = UINT32_MAX;
  for (uint32_t t = 0; t < kTrials; ++t) {
    best = std::min(best, static_cast<uint32_t>(errors[t] * scales[t] * scales[t]) * kTrials + t);
  }
  best %= kTrials;
  for (int i = 0; i < kInt4BlockColumns; ++i) {
    const auto shifted = static_cast<int16_t>(high_product(values[i], ratios[best]) - shifts[best]);
    const int16_t level = nearest_level(std::max<int16_t>(shifted, static_cast<int16_t>(-shifted)));
    codes[i] = static_cast<uint8_t>(shifted < 0 ? 7 - level : 8 + level);
  }
  return static_cast<uint8_t>((scales[best] - 1) * kOffsets + first_offset + best % kTriedOffsets);
}

[[gnu::always_inline]] inline void round_row(std::span<const float> values, Int4Row& row) {
  float largest = 0;
  bool finite = true;
  for (size_t at = 0; at < values.size(); at += kInt4BlockColumns) {
    const auto [low, high] = range_of(&values[at]);
    finite = finite && std::isfinite(high - low);
    largest = std::max(largest, least_scale(low, high));
  }
  row.scale = finite ? largest / (kLargestBlockScale - 1) : std::nanf("");
  const float per_unit = 1 / row.scale;
  if (!std::isfinite(256 * per_unit)) return;
  for (size_t at = 0; at < values.size(); at += kInt4BlockColumns) {
    row.notes[at / kInt4BlockColumns] = round_block(&values[at], per_unit, &row.codes[at]);
  }
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) void round_row_with_avx2(std::span<const float> values,
                                                         Int4Row& row) {
  round_row(values, row);
}
#endif

bool has_whole_groups(const QuantizedTensor& tensor) {
  if (tensor.block_columns % kInt4BlockColumns != 0 && tensor.scales_per_row() > 1) return false;
  if (!tensor.column_groups) return true;
  std::vector<int32_t> groups = *tensor.column_groups;
  std::ranges::sort(groups);
  for (int place = 0; place < tensor.columns; ++place) {
    if (groups[place] != place / tensor.block_columns) return false;
  }
  return true;
}

}  // namespace

bool Int4Format::keeps(std::span<const QuantizedTensor> parts) {
  const QuantizedTensor& first = parts.front();
  const auto is_like_first = [&](const QuantizedTensor& part) {
    const auto& groups = part.column_groups;
    return part.dtype == DType::kInt4 && part.block_columns == first.block_columns &&
           (groups && first.column_groups ? *groups == *first.column_groups
                                          : groups == first.column_groups);
  };
  return std::ranges::all_of(parts, is_like_first) && has_whole_groups(first);
}

Int4Format Int4Format::of(std::span<const QuantizedTensor> parts) {
  const QuantizedTensor& first = parts.front();
  const int columns = round_up(first.columns, kRotationWidth);
  if (!keeps(parts)) return {true, columns, kInt4BlockColumns};
  return {false, columns, first.scales_per_row() > 1 ? first.block_columns : columns};
}

std::vector<int32_t> column_order(const QuantizedTensor& tensor) {
  if (!tensor.column_groups) return {};
  std::vector<int32_t> order(tensor.columns);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int column) { return (*tensor.column_groups)[column]; });
  return order;
}

void Int4Row::reserve(int columns) {
  codes.resize(std::max<size_t>(codes.size(), columns));
  notes.resize(codes.size() / kInt4BlockColumns);
  group_scales.resize(notes.size());
}

void Int4Row::clear(const Int4Format& format) {
  scale = 0;
  std::fill_n(codes.begin(), format.columns, 0);
  std::fill_n(notes.begin(), format.groups(), 0);
  std::fill_n(group_scales.begin(), format.groups(), 0.0F);
}

void Int4Row::keep(const Int4Format& format, const QuantizedTensor& tensor, int row,
                   std::span<const std::byte> stored, std::span<const int32_t> order) {
  clear(format);
  scale = stored.empty() ? std::nanf("") : 1;
  if (stored.empty()) return;
  const auto* pairs = reinterpret_cast<const uint8_t*>(stored.data());
  uint8_t* out = codes.data();
  if (order.empty()) {
    for (size_t i = 0; i < stored.size(); ++i) {
      out[2 * i] = pairs[i] & 15;
      out[2 * i + 1] = pairs[i] >> 4;
    }
  }
  for (const int column : order) *out++ = pairs[column / 2] >> (column % 2 * 4) & 15;
  const size_t groups = tensor.scales_per_row();
  for (size_t group = 0; group < groups; ++group) {
    const size_t at = row / tensor.block_rows * groups + group;
    group_scales[group] = tensor.scales[at];
    notes[group] = kInt4Centre - tensor.zero_points[at];
  }
}

void Int4Row::round(std::span<const float> rotated) {
  clear({true, static_cast<int>(rotated.size()), kInt4BlockColumns});
#if defined(__x86_64__)
  if (selected_isa() != Isa::kGeneric) return round_row_with_avx2(rotated, *this);
#endif
  round_row(rotated, *this);
}

float Int4Row::weight(const Int4Format& format, int column) const {
  const int group = column / format.group_columns;
  if (!format.rotated) {
    return group_scales[group] * static_cast<float>(codes[column] + notes[group] - kInt4Centre);
  }
  const int level = kRotatedLevels[codes[column]] + notes[group] % kOffsets - kInt4Centre;
  const int block_scale = notes[group] / kOffsets + 1;
  return static_cast<float>(block_scale * level);
}

}  // namespace octavo
