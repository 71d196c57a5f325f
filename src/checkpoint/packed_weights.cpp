#include "checkpoint/packed_weights.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/stored_values.h"

namespace octavo {
namespace {

using Shape = std::vector<uint64_t>;

// How codes lie in their words.
struct Words {
  int bits;
  // The even ones of eight come first.
  bool interleaved = false;
  // It turns a signed code into one from 0.
  uint32_t flip = 0;

  int per_word() const { return 32 / bits; }
  uint64_t holding(int codes) const { return divide_up(codes, per_word()); }
  uint32_t code(uint32_t word, int index) const {
    const int place = interleaved ? index / 2 + index % 2 * 4 : index;
    return ((word >> (place * bits)) ^ flip) & ((1U << bits) - 1);
  }
};

Shape shape_of_codes(Packing packing, const Words& words, int rows, int columns) {
  if (packing == Packing::kGptq) return {words.holding(columns), static_cast<uint64_t>(rows)};
  if (packing == Packing::kAwq) return {static_cast<uint64_t>(columns), words.holding(rows)};
  return {static_cast<uint64_t>(rows), words.holding(columns)};
}

Words find_words(const PackedTensors& tensors, const QuantizationConfig& config, int rows,
                 int columns) {
  const bool is_awq = tensors.packing == Packing::kAwq;
  if (!is_awq &&
      tensors.codes.second.shape == shape_of_codes(tensors.packing, {8}, rows, columns)) {
    return {8};
  }
  const Words words = {4, is_awq && config.packing.interleaves,
                       config.packing.has_signed_codes ? 8U : 0};
  check_shape(tensors.codes, shape_of_codes(tensors.packing, words, rows, columns));
  return words;
}

// The scales' number tells the config's sizes apart.
int find_group_columns(const PackedTensors& tensors, const QuantizationConfig& config, int rows,
                       int columns) {
  const auto shape_for = [&](int group_columns) {
    Shape shape = {static_cast<uint64_t>(rows), divide_up<uint64_t>(columns, group_columns)};
    if (tensors.packing != Packing::kCompressedTensors) std::ranges::reverse(shape);
    return shape;
  };
  int size = columns;
  for (const LayerScheme& scheme : config.schemes) {
    if (tensors.scales.second.shape == shape_for(size)) break;
    if (scheme.group_columns > 0) size = std::min(scheme.group_columns, columns);
  }
  check_shape(tensors.scales, shape_for(size));
  return size;
}

std::vector<uint8_t> read_zero_points(const PackedTensors& tensors, const Words& words,
                                      const QuantizationConfig& config, int rows, int groups) {
  std::vector<uint8_t> zero_points(static_cast<size_t>(rows) * groups, 1 << (words.bits - 1));
  if (tensors.zero_points == nullptr) return zero_points;
  const bool rows_first = tensors.packing == Packing::kCompressedTensors;
  Shape shape = {static_cast<uint64_t>(groups), words.holding(rows)};
  if (rows_first) std::ranges::reverse(shape);
  check_shape(*tensors.zero_points, shape);
  std::vector<uint32_t> packed = read_words(*tensors.zero_points);
  uint32_t more = config.packing.zero_points_are_one_less ? 1 : 0;
  if (config.packing.zero_points_borrow) {
    const uint32_t in_each_place = std::exchange(more, 0) * (UINT32_MAX / ((1U << words.bits) - 1));
    for (uint32_t& word : packed) word += in_each_place;
  }
  for (size_t row = 0; row < static_cast<size_t>(rows); ++row) {
    const size_t word = row / words.per_word();
    for (int group = 0; group < groups; ++group) {
      const uint32_t own = packed[rows_first ? word * groups + group : group * shape[1] + word];
      zero_points[row * groups + group] =
          (words.code(own, static_cast<int>(row % words.per_word())) + more) % (1U << words.bits);
    }
  }
  return zero_points;
}

// Null if the groups lie in order.
std::shared_ptr<const std::vector<int32_t>> read_column_groups(const NamedTensor& entry,
                                                               const QuantizedTensor& tensor) {
  check_shape(entry, {static_cast<uint64_t>(tensor.columns)});
  const std::vector<uint32_t> groups = read_words(entry);
  bool in_order = true;
  for (uint32_t column = 0; column < groups.size(); ++column) {
    in_order = in_order && groups[column] == column / tensor.block_columns;
    if (groups[column] < tensor.scales_per_row()) continue;
    throw_input_error("{} names the group {}, but there are {}. The checkpoint is damaged.",
                      describe_tensor(entry), static_cast<int32_t>(groups[column]),
                      tensor.scales_per_row());
  }
  if (in_order) return nullptr;
  return std::make_shared<const std::vector<int32_t>>(groups.begin(), groups.end());
}

// In tiles, since one side is always walked across its rows.
template <class Visit>
void for_each_in_tiles(size_t down, size_t across, const Visit& visit) {
  constexpr size_t kSide = 16;
  for (size_t top = 0; top < down; top += kSide) {
    for (size_t left = 0; left < across; left += kSide) {
      for (size_t y = top; y < std::min(down, top + kSide); ++y) {
        for (size_t x = left; x < std::min(across, left + kSide); ++x) visit(y, x);
      }
    }
  }
}

// Into zeros, as compressed-tensors would have packed them.
void put_rows_first(const NamedTensor& codes, Packing packing, const Words& words, size_t rows,
                    size_t row_words, uint32_t* out) {
  const std::vector<uint32_t> in = read_words(codes);
  codes.second.file->require_unchanged();
  const Shape& shape = codes.second.shape;
  if (packing == Packing::kGptq) {
    return for_each_in_tiles(shape[0], rows, [&](size_t word, size_t row) {
      out[row * row_words + word] = in[word * rows + row];
    });
  }
  for_each_in_tiles(shape[0], shape[1], [&](size_t column, size_t word) {
    const uint32_t own = in[column * shape[1] + word];
    for (size_t row = 8 * word; row < std::min(rows, 8 * word + 8); ++row) {
      out[row * row_words + column / 8] |= words.code(own, row % 8) << (column % 8 * 4);
    }
  });
}

}  // namespace

QuantizedTensor read_packed(const PackedTensors& tensors, const QuantizationConfig& config,
                            int rows, int columns) {
  require_words(tensors.codes);
  const Words words = find_words(tensors, config, rows, columns);
  const size_t row_words = words.holding(columns);
  QuantizedTensor tensor = {
      .origin = describe_tensor(tensors.codes),
      .dtype = words.bits == 4 ? DType::kInt4 : DType::kInt8,
      .rows = rows,
      .columns = columns,
      .skipped_columns = static_cast<int>(row_words * words.per_word()) - columns,
      // GPTQ's searches may end with a negative one.
      .scales = read_scales(tensors.scales, -kLargestScale),
      .block_rows = 1,
      .block_columns = find_group_columns(tensors, config, rows, columns)};
  const size_t groups = tensor.scales_per_row();
  tensor.zero_points = read_zero_points(tensors, words, config, rows, static_cast<int>(groups));
  if (tensors.column_groups != nullptr) {
    tensor.column_groups = read_column_groups(*tensors.column_groups, tensor);
  }
  if (tensors.packing == Packing::kCompressedTensors) {
    tensor.values = tensors.codes.second.bytes;
    tensor.file = tensors.codes.second.file;
    return tensor;
  }

  const std::vector<float> by_group = tensor.scales;
  for_each_in_tiles(groups, rows, [&](size_t group, size_t row) {
    tensor.scales[row * groups + group] = by_group[group * rows + row];
  });
  tensor.deferred = std::make_shared<DeferredValues>(
      sizeof(uint32_t) * row_words * rows,
      [=, codes = tensors.codes, packing = tensors.packing](std::byte* out) {
        put_rows_first(codes, packing, words, rows, row_words, reinterpret_cast<uint32_t*>(out));
      });
  tensor.values = tensor.deferred->place();
  return tensor;
}

}  // namespace octavo
