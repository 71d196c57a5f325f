#include "quantize/rounding/rounding.h"

#include <array>

#include "base/arithmetic.h"
#include "quantize/rounding/codes.h"

namespace octavo {
namespace {

// Int8 gains from clipping a few weights. FP8 keeps its precision under any scale that fits, but
// the large weights may then lie nearer to its codes.
constexpr std::array kInt8Stretches = {1.0F, 0.98F, 0.95F, 0.91F, 0.86F};
constexpr std::array kFloat8Stretches = {1.0F, 1.15F, 1.32F, 1.52F, 1.74F};

class MatrixRounder {
 public:
  MatrixRounder(Workers& workers, const FoldedMatrix& matrix, const LayerScheme& scheme,
                DType scale_dtype)
      : workers_(workers), matrix_(matrix), scale_dtype_(scale_dtype) {
    BlockSize block = scheme.block.value_or(
        BlockSize{.rows = scheme.per_channel ? 1 : matrix.rows(), .columns = matrix.columns()});
    if (scheme.group_columns > 0) block = {1, scheme.group_columns};
    tensor = {.origin = matrix.origin(),
              .dtype = scheme.dtype,
              .rows = matrix.rows(),
              .columns = matrix.columns(),
              .block_rows = block.rows,
              .block_columns = block.columns};
    across_ = divide_up(tensor.columns, block.columns);
    tensor.scales.resize(static_cast<size_t>(divide_up(tensor.rows, block.rows)) * across_);
  }

  void fit_scales() {
    const FloatMatrix peaks = measure(1, [&](const Piece& piece, float* out) {
      for (float& value : piece.values) value = std::abs(value);
      *out = workers_.vectors.max(piece.values);
    });
    for (int row = 0; row < tensor.rows; ++row) {
      for (int i = 0; i < across_; ++i) {
        float& peak = tensor.scales[scale_index(row, i)];
        peak = std::max(peak, peaks.row(row)[i]);
      }
    }
    for (float& scale : tensor.scales) scale = scale_for(scale, tensor.dtype, scale_dtype_);
  }

  // Stretches each scale by the factor with the least error, weighted by the inputs' energies.
  void search_scales(const std::vector<float>& energies) {
    const auto& stretches = tensor.dtype == DType::kInt8 ? kInt8Stretches : kFloat8Stretches;
    constexpr int kTrials = kInt8Stretches.size();
    const auto trial = [&](size_t scale, int index) {
      return round_to(scale_dtype_, tensor.scales[scale] * stretches[index]);
    };
    const FloatMatrix errors = measure(kTrials, [&](const Piece& piece, float* out) {
      std::vector<float> codes(piece.values.size());
      for (int t = 0; t < kTrials; ++t) {
        const float scale = trial(piece.scale, t);
        for (size_t i = 0; i < codes.size(); ++i) codes[i] = piece.values[i] * (1 / scale);
        round_to_codes(tensor.dtype, codes);
        for (size_t i = 0; i < codes.size(); ++i) {
          const float error = codes[i] * scale - piece.values[i];
          codes[i] = error * error;
        }
        out[t] = workers_.vectors.dot(codes, &energies[piece.first_column]);
      }
    });
    std::vector<std::array<float, kTrials>> totals(tensor.scales.size());
    for (int row = 0; row < tensor.rows; ++row) {
      for (int i = 0; i < across_ * kTrials; ++i) {
        totals[scale_index(row, i / kTrials)][i % kTrials] += errors.row(row)[i];
      }
    }
    for (size_t i = 0; i < totals.size(); ++i) {
      tensor.scales[i] = trial(i, std::ranges::min_element(totals[i]) - totals[i].begin());
    }
  }

  // With 16 codes, the one that has no opposite counts. So a scale takes the sign that gives it to
  // the group's largest weight.
  void choose_int4_scales(const std::vector<float>& energies) {
    constexpr int kTrials = 8;
    constexpr std::array<float, kTrials> kCodesOfPeak = {7.6F, 8, 8.3F, 8.6F, 9, 9.4F, 10, 10.8F};
    tensor.scales = measure(1, [&](const Piece& piece, float* out) {
                      const auto [low, high] = std::ranges::minmax(piece.values);
                      const float peak = high > -low ? high : low;
                      std::array<float, kTrials> inverses;
                      for (int t = 0; t < kTrials; ++t) inverses[t] = -kCodesOfPeak[t] / peak;
                      std::array<float, kTrials> errors{};
                      for (size_t i = 0; i < piece.values.size(); ++i) {
                        std::array<float, kTrials> exact;
                        for (int t = 0; t < kTrials; ++t) exact[t] = piece.values[i] * inverses[t];
                        std::array<float, kTrials> codes = exact;
                        round_to_codes(DType::kInt4, codes);
                        const float energy = energies[piece.first_column + i];
                        for (int t = 0; t < kTrials; ++t)
                          errors[t] += energy * (codes[t] - exact[t]) * (codes[t] - exact[t]);
                      }
                      for (int t = 0; t < kTrials; ++t)
                        errors[t] /= kCodesOfPeak[t] * kCodesOfPeak[t];
                      *out =
                          round_to(scale_dtype_,
                                   1 / inverses[std::ranges::min_element(errors) - errors.begin()]);
                      if (!std::isnormal(*out))
                        *out = scale_for(std::abs(peak), DType::kInt8, scale_dtype_);
                    }).values;
  }

  // From signed codes, a byte each.
  void pack() {
    const bool halves = tensor.dtype == DType::kInt4;
    const std::span<const std::byte> codes = tensor.values;
    auto packed = std::make_shared<std::vector<std::byte>>(bytes_of(tensor.dtype, codes.size()));
    std::byte* out = packed->data();
    const size_t count = packed->size();
    if (halves) {
      for (size_t i = 0; i < count; ++i)
        out[i] = ((codes[2 * i] & std::byte{15}) | codes[2 * i + 1] << 4) ^ std::byte{0x88};
    } else {
      for (size_t i = 0; i < count; ++i) out[i] = codes[i] ^ std::byte{0x80};
    }
    tensor.values = *packed;
    tensor.buffer = std::move(packed);
    tensor.zero_points.assign(tensor.scales.size(), halves ? 8 : 128);
  }

  void round_to_nearest() {
    std::byte* codes = allocate_codes();
    measure(0, [&](const Piece& piece, float* /*out*/) {
      const float scale = tensor.scales[piece.scale];
      for (float& value : piece.values) value /= scale;
      round_to_codes(tensor.dtype, piece.values);
      std::byte* out = codes + static_cast<size_t>(piece.row) * tensor.columns + piece.first_column;
      store_codes(tensor.dtype, piece.values, out);
    });
  }

  // A task takes as many rows as a panel is wide, so that each is a lane of the float tile.
  void round_with_feedback(const std::vector<FeedbackBlock>& blocks) {
    std::byte* codes = allocate_codes();
    workers_.for_each_run(tensor.rows, kPanelWidth, [&](int first, int end) {
      Panel panel = {.weights = {.columns = kPanelWidth},
                     .scales = {kPanelWidth, std::vector<float>(across_ * kPanelWidth, 1)},
                     .rows = end - first,
                     .codes = codes + static_cast<size_t>(first) * tensor.columns};
      panel.weights.resize(tensor.columns);
      std::vector<float> values(tensor.columns);
      for (int lane = 0; lane < panel.rows; ++lane) {
        matrix_.read_row(first + lane, values);
        for (int i = 0; i < tensor.columns; ++i) panel.weights.row(i)[lane] = values[i];
        for (int i = 0; i < across_; ++i) {
          panel.scales.row(i)[lane] = tensor.scales[scale_index(first + lane, i)];
        }
      }
      for (const FeedbackBlock& block : blocks) feed_back(block, panel);
    });
  }

  QuantizedTensor tensor;

 private:
  // The part of one row that shares a scale.
  struct Piece {
    int row;
    int first_column;
    size_t scale;
    std::span<float> values;
  };

  // Some rows, transposed.
  struct Panel {
    FloatMatrix weights;
    FloatMatrix scales;
    int rows;
    std::byte* codes;
  };

  size_t scale_index(int row, int column_block) const {
    return static_cast<size_t>(row / tensor.block_rows) * across_ + column_block;
  }

  std::byte* allocate_codes() {
    auto buffer =
        std::make_shared<std::vector<std::byte>>(static_cast<size_t>(tensor.rows) * tensor.columns);
    tensor.buffer = buffer;
    tensor.values = *buffer;
    return buffer->data();
  }

  // Calls visit(piece, out) for every piece, and returns the `results` floats that each wrote.
  template <class Visit>
  FloatMatrix measure(int results, const Visit& visit) {
    FloatMatrix all = {.columns = across_ * results};
    all.resize(tensor.rows);
    workers_.for_each_run(tensor.rows, 16, [&](int first, int end) {
      std::vector<float> values(tensor.columns);
      for (int row = first; row < end; ++row) {
        matrix_.read_row(row, values);
        for (int i = 0; i < across_; ++i) {
          const int column = i * tensor.block_columns;
          const int count = std::min(tensor.block_columns, tensor.columns - column);
          visit(Piece{row, column, scale_index(row, i), std::span(values).subspan(column, count)},
                all.row(row).data() + i * results);
        }
      }
    });
    return all;
  }

  void feed_back(const FeedbackBlock& block, Panel& panel) const {
    // The errors of finished columns reach this many further ones in one product.
    constexpr int kStep = 12;
    const auto size = static_cast<int>(block.columns.size());
    // A column's row holds its target until it is rounded, and its error from then on.
    std::vector<float> rows(static_cast<size_t>(size) * kPanelWidth);
    const auto row = [&](int k) { return rows.data() + k * kPanelWidth; };
    for (int k = 0; k < size; ++k) std::ranges::copy(panel.weights.row(block.columns[k]), row(k));

    for (int end = size; end > 0; end -= kStep) {
      const int first = std::max(0, end - kStep);
      workers_.add_product(&block.shares.row(first)[end], block.shares.columns, end - first,
                           row(end), size - end, row(first));
      for (int k = end - 1; k >= first; --k) {
        workers_.add_product(&block.shares.row(k)[k + 1], 0, 1, row(k + 1), end - k - 1, row(k));
        round_column(block.columns[k], panel, row(k));
      }
    }
  }

  void round_column(int column, Panel& panel, float* target_then_error) const {
    const std::span<const float> scales = panel.scales.row(column / tensor.block_columns);
    const std::span<const float> weights = panel.weights.row(column);
    std::array<float, kPanelWidth> codes;
    for (int i = 0; i < kPanelWidth; ++i) codes[i] = target_then_error[i] / scales[i];
    round_to_codes(tensor.dtype, codes);
    for (int i = 0; i < kPanelWidth; ++i) target_then_error[i] = weights[i] - codes[i] * scales[i];
    std::array<std::byte, kPanelWidth> bytes;
    store_codes(tensor.dtype, codes, bytes.data());
    std::byte* out = panel.codes + column;
    const ptrdiff_t stride = tensor.columns;
    for (const std::byte code : std::span(bytes).first(panel.rows)) {
      *out = code;
      out += stride;
    }
  }

  Workers& workers_;
  const FoldedMatrix& matrix_;
  DType scale_dtype_;
  int across_ = 0;
};

// Int8's error is the same in every column, and FP8's grows with the weight.
std::vector<float> column_noise(std::span<const FoldedMatrix> parts, DType dtype) {
  std::vector<float> noise(parts.front().columns(), dtype == DType::kInt8 ? 1 : 0);
  if (dtype == DType::kInt8) return noise;
  std::vector<float> values(noise.size());
  for (const FoldedMatrix& part : parts) {
    for (int row = 0; row < part.rows(); ++row) {
      part.read_row(row, values);
      for (size_t i = 0; i < noise.size(); ++i) noise[i] += values[i] * values[i];
    }
  }
  return noise;
}

std::vector<float> smoothed_energies(const InputStatistics& inputs,
                                     std::span<const float> divisors) {
  std::vector<float> energies = inputs.energies();
  for (size_t i = 0; i < energies.size(); ++i) energies[i] /= divisors[i] * divisors[i];
  return energies;
}

void round_with_care(Workers& workers, std::span<const FoldedMatrix> parts,
                     const InputStatistics& inputs, bool per_tensor,
                     std::vector<MatrixRounder>& rounders) {
  const std::vector<float>& divisors = parts.front().column_factors;
  const std::vector<float> energies = smoothed_energies(inputs, divisors);
  const std::vector<FeedbackBlock> blocks =
      plan_feedback(workers, inputs, divisors, column_noise(parts, rounders.front().tensor.dtype));
  for (MatrixRounder& rounder : rounders) {
    // Over a whole tensor, one scale is as good as the next.
    if (!per_tensor) rounder.search_scales(energies);
    rounder.round_with_feedback(blocks);
  }
}

}  // namespace

PackedRounder::PackedRounder(Workers& workers, const InputStatistics& inputs,
                             std::span<const float> divisors)
    : workers_(workers),
      energies_(smoothed_energies(inputs, divisors)),
      blocks_(plan_feedback(workers, inputs, divisors, std::vector<float>(divisors.size(), 1))) {}

QuantizedTensor PackedRounder::round(const FoldedMatrix& matrix, const LayerScheme& scheme,
                                     DType scale_dtype) const {
  MatrixRounder rounder(workers_, matrix, scheme, scale_dtype);
  if (scheme.dtype == DType::kInt4) {
    rounder.choose_int4_scales(energies_);
  } else {
    rounder.fit_scales();
  }
  rounder.round_with_feedback(blocks_);
  rounder.pack();
  return std::move(rounder.tensor);
}

std::vector<QuantizedTensor> round_site(Workers& workers, std::span<const FoldedMatrix> parts,
                                        const CheckpointFormat& format,
                                        const InputStatistics* inputs, size_t fused) {
  std::vector<MatrixRounder> rounders;
  std::vector<float> largest_scales(parts.size() / fused);
  for (size_t i = 0; i < parts.size(); ++i) {
    rounders.emplace_back(workers, parts[i], format.scheme, format.float_dtype).fit_scales();
    float& largest = largest_scales[i / fused];
    largest = std::max(largest, rounders.back().tensor.scales.front());
  }
  const bool per_tensor = !format.scheme.per_channel && !format.scheme.block;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (per_tensor) rounders[i].tensor.scales = {largest_scales[i / fused]};
    if (inputs == nullptr) rounders[i].round_to_nearest();
  }
  if (inputs != nullptr) round_with_care(workers, parts, *inputs, per_tensor, rounders);

  std::vector<QuantizedTensor> tensors(parts.size());
  std::ranges::transform(rounders, tensors.begin(), &MatrixRounder::tensor);
  return tensors;
}

}  // namespace octavo
