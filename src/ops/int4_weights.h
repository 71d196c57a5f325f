// The one form in which every back end holds 4-bit weights:
//
//   weight = row's scale * group's scale * (table[code] + group's offset - kInt4Centre)
//
// A checkpoint's own codes keep their values exactly. Others are rotated first, which makes them
// normally distributed, and the table then has its levels closer together near zero.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "checkpoint/quantized_tensor.h"

namespace octavo {

// Activations are int8 with a scale for each block of this many. A group is whole blocks.
inline constexpr int kInt4BlockColumns = 32;
// No weight is further from it than this, so eight products with int8 fit in 16 bits.
inline constexpr int kInt4Centre = 32;
inline constexpr std::array<uint8_t, 16> kRotatedLevels = {1,  6,  11, 15, 18, 21, 24, 27,
                                                           30, 33, 36, 39, 42, 46, 51, 56};
// A rotated block has one byte: its scale less one, above this many bits of offset.
inline constexpr int kOffsetBits = 3;

struct Int4Format {
  // Whether these parts of a layer have 4 bits, in groups that the kernels take.
  static bool keeps(std::span<const QuantizedTensor> parts);
  // Rotated, unless it keeps them.
  static Int4Format of(std::span<const QuantizedTensor> parts);

  bool rotated = false;
  // With padding, to a multiple of the rotation's width.
  int columns = 0;
  int group_columns = 0;

  int groups() const { return (columns + group_columns - 1) / group_columns; }
  // Of one row's group.
  int note_bytes() const { return rotated ? 1 : 1 + static_cast<int>(sizeof(float)); }
  int row_bytes() const { return columns / 2 + groups() * note_bytes(); }
  bool operator==(const Int4Format&) const = default;
};

// Which of the matrix's columns each place has, so that groups lie in order. Empty if they do.
std::vector<int32_t> column_order(const QuantizedTensor& tensor);

struct Int4Row {
  // Makes room for rows of that many columns.
  void reserve(int columns);
  void clear(const Int4Format& format);
  // `stored` is the row's bytes, or empty if they could not be read.
  void keep(const Int4Format& format, const QuantizedTensor& tensor, int row,
            std::span<const std::byte> stored, std::span<const int32_t> order);
  // Every processor finds the same codes.
  void round(std::span<const float> rotated);
  // Without the row's scale.
  float weight(const Int4Format& format, int column) const;

  // NaN if a value was not finite.
  float scale = 0;
  std::vector<uint8_t> codes;
  // For each group: its offset, or the byte of a rotated block.
  std::vector<uint8_t> notes;
  // Unless it is rotated.
  std::vector<float> group_scales;
};

}  // namespace octavo
