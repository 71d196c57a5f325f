#include "backend/cpu/packed_linear.h"

#include <algorithm>

namespace octavo::cpu {

static_assert(kGroupRows == kTileColumns);

std::byte* WeightArena::allocate(size_t size_bytes) {
  constexpr size_t kBlockBytes = size_t{256} << 20;
  if (blocks_.empty() || size_bytes > blocks_.back().size_bytes() - used_bytes_) {
    const size_t bytes = std::max(size_bytes, kBlockBytes);
    blocks_.push_back(folder_.empty() ? MemoryBlock(bytes, MemoryBlock::Pages::kHuge)
                                      : MemoryBlock(bytes, folder_));
    used_bytes_ = 0;
  }
  used_bytes_ += size_bytes;
  return blocks_.back().as<std::byte>() + (used_bytes_ - size_bytes);
}

PackedLinear::PackedLinear(const LinearSpec& spec, const Numerics& numerics)
    : dtype(numerics.weight_dtype(spec)),
      inputs(spec.inputs()),
      padded_inputs(is_integer(dtype) ? round_up(inputs, kRotationWidth) : inputs),
      outputs(spec.outputs()),
      gate(spec.gate),
      spares_first_rows(numerics.spares_first_rows(spec)),
      groups(divide_up(outputs, outputs_per_group())),
      bias(spec.bias.empty() ? 0 : groups * kGroupRows),
      input_norm(spec.input_norm),
      input_rounding(numerics.input_rounding(spec)) {
  if (dtype == DType::kInt8 && inputs > kMaxInt8Columns) {
    throw_input_error("{} has {} columns, and int8 sums hold at most {}. Use --dtype float32.",
                      spec.parts.front().origin, inputs, kMaxInt8Columns);
  }
  for (int packed_row = 0; packed_row < std::ssize(bias); ++packed_row) {
    if (const int row = source_row(packed_row); row >= 0) bias[packed_row] = spec.bias[row];
  }
  const auto is_one = [](float scale) { return scale == 1; };
  if (!is_integer(dtype) && !std::ranges::all_of(spec.part_scales, is_one)) {
    float_scales.resize(static_cast<size_t>(groups) * kGroupRows);
    for (int row = 0; row < std::ssize(float_scales); ++row) {
      float_scales[row] = spec.scale_of_row(source_row(row));
    }
  }
  if (dtype == DType::kInt4) int4 = Int4Format::of(spec.parts);
  if (dtype == DType::kInt4 && !int4.rotated) input_order = column_order(spec.parts.front());
  if (numerics.rescores(spec)) rescoring_rows = spec.parts.front();
}

int PackedLinear::source_row(int packed_row) const {
  if (gate == Activation::kNone) return packed_row < outputs ? packed_row : -1;
  const int output = packed_row / kGroupRows * kPanelRows + packed_row % kPanelRows;
  const bool is_up = packed_row % kGroupRows >= kPanelRows;
  return output < outputs ? output + (is_up ? outputs : 0) : -1;
}

}  // namespace octavo::cpu
