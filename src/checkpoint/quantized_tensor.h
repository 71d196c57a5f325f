#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/memory_block.h"
#include "base/number_formats.h"

namespace octavo {

class MappedFile;

// How a checkpoint says that a layer's input is rounded.
struct InputRounding {
  // kFloat8 or kInt8.
  DType dtype = DType::kFloat8;
  // If empty, each group of a token's inputs is scaled by its own largest magnitude.
  std::optional<float> static_scale;
  // 0 makes the whole token one group.
  int group_columns = 0;

  bool operator==(const InputRounding&) const = default;
};

struct IndexRange {
  int first = 0;
  int count = 0;

  // For things of this size each.
  IndexRange times(int size) const { return {first * size, count * size}; }
  IndexRange after(int offset) const { return {first + offset, count}; }
};

// Values that are made when they are first needed. Until then they take no memory.
class DeferredValues {
 public:
  // `make` gets zeros, and may throw.
  DeferredValues(size_t size_bytes, std::function<void(std::byte*)> make)
      : memory_(size_bytes, MemoryBlock::Pages::kSmall),
        size_bytes_(size_bytes),
        make_(std::move(make)) {}

  std::span<const std::byte> place() const { return {memory_.as<std::byte>(), size_bytes_}; }
  void make() {
    const std::lock_guard lock(mutex_);
    if (make_) make_(memory_.as<std::byte>());
    make_ = nullptr;
  }

 private:
  MemoryBlock memory_;
  size_t size_bytes_;
  std::function<void(std::byte*)> make_;
  std::mutex mutex_;
};

// A matrix as a checkpoint stores it, in a form that every dialect shares:
//
//   real[r][c] = (values[r][c] - zero_points[...]) * scales[r / block_rows][c / block_columns]
//
// One block is per-tensor scaling, and blocks of one row are per-channel scaling. A 16-bit or
// 32-bit matrix has no scales. Copies share the values and keep them alive.
struct QuantizedTensor {
  // For messages, such as "DIR/model.safetensors: tensor 'lm_head.weight'".
  std::string origin;
  DType dtype = DType::kFloat32;
  int rows = 0;
  int columns = 0;
  // Row-major, and perhaps not aligned.
  std::span<const std::byte> values;
  // In a slice: how many values of other columns lie between one row and the next.
  int skipped_columns = 0;

  std::vector<float> scales;
  int block_rows = 0;
  int block_columns = 0;
  // Empty, or one for each scale. The values are then unsigned, as those of kInt4 always are.
  std::vector<uint8_t> zero_points;
  // If set, each column's place among its row's scales, instead of c / block_columns.
  std::shared_ptr<const std::vector<int32_t>> column_groups;
  // The static scale of this layer's input, if the checkpoint states one.
  std::optional<float> input_scale;
  // Empty if the input stays unquantized. Only checkpoint numerics follow it.
  std::optional<InputRounding> input_rounding;

  // One of these holds `values`.
  std::shared_ptr<const MappedFile> file;
  std::shared_ptr<const std::vector<std::byte>> buffer;
  std::shared_ptr<DeferredValues> deferred;

  size_t scales_per_row() const {
    return column_groups ? scales.size() / rows : (columns + block_columns - 1) / block_columns;
  }
  size_t row_stride_bytes() const { return bytes_of(dtype, columns + skipped_columns); }
  // To be called before the values are read, on a thread that may throw an InputError.
  void make_values() const {
    if (deferred) deferred->make();
  }
  // From the first row's start to the last one's end.
  std::span<const std::byte> row_bytes(int first_row, int row_count = 1) const;
  void dequantize_row(int row, std::span<float> out) const;
  // The same, from a copy of the row's bytes.
  void dequantize_row(int row, std::span<const std::byte> stored, std::span<float> out) const;
  // The second half of that, for values that have been widened.
  void scale_row(int row, std::span<float> widened) const;
  // As dequantize_row, but it leaves no page of the file resident. It gives NaN if reading fails.
  void read_row(int row, std::span<float> out) const;
  // A view of a part of the matrix.
  QuantizedTensor slice(IndexRange row_range, IndexRange column_range) const;
  // Takes rows of a mapped file out of resident memory. They stay readable.
  void drop_pages(int first_row, int row_count) const;
  // To be called after reading: throws an InputError if the file has changed.
  void require_unchanged() const;
};

}  // namespace octavo
