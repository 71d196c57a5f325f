#include "backend/gpu/matrix.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "backend/cpu/kernels/int8_kernel.h"
#include "backend/cpu/kernels/vector_kernels.h"
#include "backend/cpu/row_reader.h"
#include "backend/gpu/sizes.h"
#include "base/arithmetic.h"
#include "base/machine.h"
#include "base/printable.h"

namespace octavo::gpu {
namespace {

static_assert(kBlock == kRotationWidth);
static_assert(kFormatFloat32 == static_cast<int>(DType::kFloat32) &&
              kFormatFloat16 == static_cast<int>(DType::kFloat16) &&
              kFormatBFloat16 == static_cast<int>(DType::kBFloat16) &&
              kFormatFloat8 == static_cast<int>(DType::kFloat8) &&
              kFormatInt8 == static_cast<int>(DType::kInt8) &&
              kFormatInt4 == static_cast<int>(DType::kInt4));

struct RowFactors {
  float scale = 1;
  float bias = 0;
};

// One thread's means to turn a stored row into a packed one.
class RowPacker {
 public:
  RowPacker(const Matrix& matrix, const PeakColumns& peak_columns)
      : vectors_(cpu::vector_kernels(selected_isa())),
        peak_columns_(peak_columns),
        dtype_(matrix.dtype),
        format_(matrix.int4),
        values_(matrix.columns),
        stored_(sizeof(float) * matrix.columns),
        packed_(size_of(dtype_) * matrix.columns) {
    int4_.reserve(matrix.columns);
  }

  // False if it is not finite.
  bool encode(const QuantizedTensor& part, int row, std::span<const int32_t> order, float& scale) {
    if (dtype_ == DType::kInt4 && !format_.rotated) {
      int4_.keep(format_, part, row, cpu::RowReader(stored_, 1).read_stored(part, row), order);
      scale = int4_.scale;
      return !std::isnan(scale);
    }
    const std::span<const std::byte> stored =
        cpu::RowReader(stored_, 1).read(part, row, std::span(values_).first(part.columns));
    std::fill(values_.begin() + part.columns, values_.end(), 0.0F);
    const bool finite = vectors_.all_finite(values_);
    if (!finite) std::ranges::fill(values_, std::nanf(""));
    if (is_integer(dtype_)) vectors_.rotate(values_, kRotationWidth);
    if (dtype_ == DType::kInt4) {
      int4_.round(values_);
      scale = int4_.scale;
    } else if (dtype_ == DType::kInt8) {
      auto* codes = reinterpret_cast<int8_t*>(packed_.data());
      scale = vectors_.quantize(values_, codes).scale;
      peak_columns_.cancel_errors(values_, scale, codes);
    } else if (finite && part.dtype == dtype_ && part.scales.empty()) {
      std::ranges::fill(packed_, std::byte{});
      std::memcpy(packed_.data(), stored.data(), stored.size());
    } else if (dtype_ == DType::kFloat32) {
      std::memcpy(packed_.data(), values_.data(), packed_.size());
    } else {
      std::ranges::transform(values_, reinterpret_cast<uint16_t*>(packed_.data()),
                             dtype_ == DType::kFloat16 ? to_float16 : to_bfloat16);
    }
    return finite;
  }

  void place(int row_in_panel, std::byte* panel) const {
    if (dtype_ == DType::kInt4) return place_int4(row_in_panel, panel);
    const size_t unit_bytes = size_of(dtype_) * kUnit;
    for (size_t done = 0; done < packed_.size(); done += unit_bytes) {
      std::memcpy(panel + done * kPanelRows + row_in_panel * unit_bytes, &packed_[done],
                  unit_bytes);
    }
  }

 private:
  void place_int4(int row, std::byte* panel) const {
    for (int column = 0; column < format_.columns;
         column += kUnit, panel += kPanelRows * kUnit / 2) {
      uint32_t quads[4];
      std::memcpy(quads, &int4_.codes[column], sizeof quads);
      const uint32_t words[] = {quads[0] | quads[1] << 4, quads[2] | quads[3] << 4};
      std::memcpy(panel + row * sizeof words, words, sizeof words);
    }
    std::byte* notes = panel + kPanelRows * format_.groups() * (format_.note_bytes() - 1);
    for (int group = 0; group < format_.groups(); ++group) {
      const int at = group * kPanelRows + row;
      if (!format_.rotated)
        std::memcpy(panel + at * sizeof(float), &int4_.group_scales[group], sizeof(float));
      notes[at] = std::byte{int4_.notes[group]};
    }
  }

  const cpu::VectorKernels& vectors_;
  const PeakColumns& peak_columns_;
  DType dtype_;
  Int4Format format_;
  Int4Row int4_;
  std::vector<float> values_;
  std::vector<std::byte> stored_;
  std::vector<std::byte> packed_;
};

// The packing of one matrix.
class Job {
 public:
  Job(std::span<const LinearSpec* const> stack, const Matrix& matrix,
      const PeakColumns& peak_columns, ThreadPool& threads)
      : stack_(stack),
        matrix_(matrix),
        row_bytes_(matrix.row_bytes()),
        threads_(threads),
        packers_(threads.threads(), RowPacker(matrix, peak_columns)),
        factors_(stack.size() * matrix.rows) {
    for (const LinearSpec* spec : stack) {
      for (const QuantizedTensor& part : spec->parts) part.make_values();
      if (matrix.dtype != DType::kInt4 || matrix.int4.rotated) continue;
      std::ranges::copy(column_order(spec->parts.front()), std::back_inserter(orders_));
    }
  }

  const std::vector<int32_t>& orders() const { return orders_; }
  const std::vector<RowFactors>& factors() const { return factors_; }
  const QuantizedTensor* damaged() const { return damaged_; }

  void fill(const Matrix::Piece& piece, Device& device) {
    constexpr size_t kStagedBytes = 8 << 20;
    const int most_rows = static_cast<int>(divide_up(kStagedBytes, row_bytes_ * kBlock)) * kBlock;
    for (int done = 0; done < piece.shape.rows; done += most_rows) {
      const int rows = std::min(most_rows, piece.shape.rows - done);
      staged_.assign(rows * row_bytes_, std::byte{});
      threads_.for_each(rows / kPanelRows, [&](int panel, int thread) {
        for (int row = 0; row < kPanelRows; ++row) {
          if (!encode(piece.shape.first_row + done + panel * kPanelRows + row, packers_[thread])) {
            continue;
          }
          packers_[thread].place(row, &staged_[panel * kPanelRows * row_bytes_]);
        }
      });
      device.upload(staged_, *piece.values, done * row_bytes_);
    }
  }

 private:
  // False for a row of padding.
  bool encode(int tall_row, RowPacker& packer) {
    const LinearSpec& spec = *stack_[tall_row / matrix_.rows];
    int row = tall_row % matrix_.rows;
    if (row >= spec.rows()) return false;
    if (spec.gate != Activation::kNone) row = row / 2 + row % 2 * spec.outputs();
    if (!spec.bias.empty()) factors_[tall_row].bias = spec.bias[row];
    const float scale = spec.scale_of_row(row);
    const QuantizedTensor* part = spec.parts.data();
    for (; row >= part->rows; ++part) row -= part->rows;
    const size_t width = orders_.size() / stack_.size();
    const auto order = std::span(orders_).subspan(tall_row / matrix_.rows * width, width);
    if (!packer.encode(*part, row, order, factors_[tall_row].scale)) damaged_ = part;
    factors_[tall_row].scale *= scale;
    return true;
  }

  std::span<const LinearSpec* const> stack_;
  const Matrix& matrix_;
  size_t row_bytes_;
  ThreadPool& threads_;
  std::vector<RowPacker> packers_;
  std::vector<RowFactors> factors_;
  std::vector<int32_t> orders_;
  std::vector<std::byte> staged_;
  std::atomic<const QuantizedTensor*> damaged_ = nullptr;
};

int rows_per_piece(const LinearSpec& spec, const Matrix& matrix, const DeviceInfo& device) {
  const std::string& origin = spec.parts.front().origin;
  if (matrix.dtype == DType::kInt8 && spec.inputs() > cpu::kMaxInt8Columns) {
    throw_input_error("{} has {} columns, too many for int8 sums. Use --dtype float32.", origin,
                      spec.inputs());
  }
  const uint64_t block_bytes = kBlock * matrix.row_bytes();
  const uint64_t limit = piece_limit_bytes(device);
  if (limit < block_bytes) {
    throw_input_error(
        "{} needs buffers of at least {}, but the limit on {} is {}. Raise OCTAVO_GPU_BUFFER_LIMIT "
        "if it is set.",
        origin, format_bytes(block_bytes), device.name, format_bytes(limit));
  }
  return static_cast<int>(std::min<uint64_t>(limit / block_bytes, INT32_MAX / 2 / kBlock)) * kBlock;
}

std::shared_ptr<const void> owner_of(const QuantizedTensor& tensor) {
  if (tensor.file) return tensor.file;
  if (tensor.deferred) return tensor.deferred;
  return tensor.buffer;
}

}  // namespace

void Matrix::require_finite() const {
  if (!damaged_origin.empty()) refuse_not_finite({.origin = damaged_origin});
}

std::shared_ptr<const Matrix> MatrixPacker::pack(std::span<const LinearSpec* const> stack,
                                                 DType dtype, const PeakColumns& peak_columns) {
  const LinearSpec& spec = *stack.front();
  auto matrix = std::make_shared<Matrix>(Matrix{.dtype = dtype,
                                                .rows = round_up(spec.rows(), kBlock),
                                                .columns = round_up(spec.inputs(), kBlock)});
  if (dtype == DType::kInt4) matrix->int4 = Int4Format::of(spec.parts);
  const int format = matrix->int4.rotated ? kFormatRotatedInt4 : static_cast<int>(dtype);
  const int tall_rows = static_cast<int>(stack.size()) * matrix->rows;
  const int most_rows = rows_per_piece(spec, *matrix, queue_.device().info());
  Job job(stack, *matrix, peak_columns, threads_);
  for (int first = 0; first < tall_rows; first += most_rows) {
    const int rows = std::min(most_rows, tall_rows - first);
    matrix->pieces.push_back(
        {.shape = {format, matrix->columns, first, rows, matrix->int4.group_columns},
         .values = queue_.allocate(rows * matrix->row_bytes())});
    job.fill(matrix->pieces.back(), queue_.device());
  }
  for (const LinearSpec* read : stack) {
    for (const QuantizedTensor& part : read->parts) part.require_unchanged();
  }
  matrix->row_factors = queue_.store(job.factors());
  if (!job.orders().empty()) matrix->input_order = queue_.store(job.orders());
  if (job.damaged() != nullptr) matrix->damaged_origin = job.damaged()->origin;
  return matrix;
}

std::shared_ptr<const Matrix> MatrixPacker::table(const QuantizedTensor& tensor) {
  if (auto known = last_table_.lock(); known && is_last_table(tensor)) return known;
  const LinearSpec spec = {.parts = {tensor}};
  auto matrix = pack(std::array{&spec}, table_dtype(tensor));
  last_table_ = matrix;
  last_owner_ = owner_of(tensor);
  last_tensor_ = tensor;
  last_tensor_.file.reset();
  last_tensor_.buffer.reset();
  last_tensor_.deferred.reset();
  return matrix;
}

bool MatrixPacker::is_last_table(const QuantizedTensor& tensor) const {
  const auto identity = [](const QuantizedTensor& of) {
    return std::tuple(of.values.data(), of.dtype, of.rows, of.columns, of.skipped_columns,
                      of.block_rows, of.block_columns);
  };
  return !last_owner_.expired() && identity(tensor) == identity(last_tensor_) &&
         tensor.scales == last_tensor_.scales;
}

}  // namespace octavo::gpu
