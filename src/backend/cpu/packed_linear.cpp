#include "backend/cpu/packed_linear.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace octavo::cpu {
namespace {

static_assert(kGroupRows == kTileColumns);

// The stored pages of this much are let go at a time, so that loading never holds both forms.
constexpr size_t kReleaseBytes = size_t{8} << 20;

// The row of the joined parts that goes to a packed row, or -1 for padding.
int source_row(const PackedLinear& packed, int packed_row) {
  if (!packed.swiglu) return packed_row < packed.outputs ? packed_row : -1;
  const int output = packed_row / kGroupRows * kPanelRows + packed_row % kPanelRows;
  const bool is_up = packed_row % kGroupRows >= kPanelRows;
  return output < packed.outputs ? output + (is_up ? packed.outputs : 0) : -1;
}

class Packer {
 public:
  Packer(const Context& context, const LinearSpec& spec, PackedLinear& packed)
      : context_(context),
        spec_(spec),
        packed_(packed),
        values_(context.pool.threads(), packed.padded_inputs),
        codes_(context.pool.threads(), packed.padded_inputs) {}

  void pack() {
    const int step = static_cast<int>(divide_up(kReleaseBytes, packed_.group_bytes()));
    for (int first = 0; first < packed_.groups; first += step) {
      context_.pool.for_each(std::min(step, packed_.groups - first), [&](int task, int thread) {
        for (int row = 0; row < kGroupRows; ++row) pack_row(first + task, row, thread);
      });
      for (const QuantizedTensor& part : spec_.parts) part.drop_pages(0, part.rows);
      if (const QuantizedTensor* part = not_finite_) refuse_not_finite(*part);
    }
  }

 private:
  void pack_row(int group, int row_in_group, int thread) {
    const int packed_row = group * kGroupRows + row_in_group;
    const std::span<float> values = values_.row(thread);
    std::ranges::fill(values, 0.0F);
    if (int row = source_row(packed_, packed_row); row >= 0) {
      if (!spec_.bias.empty()) packed_.bias[packed_row] = spec_.bias[row];
      const QuantizedTensor* part = spec_.parts.data();
      for (; row >= part->rows; ++part) row -= part->rows;
      part->dequantize_row(row, values.first(packed_.inputs));
      if (!context_.vectors.all_finite(values)) not_finite_ = part;
    }

    std::byte* out = packed_.group(group);
    if (packed_.dtype == DType::kInt8) {
      packed_.scales[packed_row] = place_int8(values, codes_.data(thread), out, row_in_group);
    } else {
      place_float(values, out, row_in_group);
    }
  }

  float place_int8(std::span<float> values, int8_t* codes, std::byte* group, int row) const {
    context_.vectors.rotate(values, kRotationWidth);
    const float scale = context_.vectors.quantize(values, codes).scale;
    // Adding 128 to a byte only flips its top bit.
    const uint32_t offsets = context_.int8.weight_offset * 0x01010101U;
    std::byte* out =
        group + row / kPanelRows * kPanelRows * values.size() + row % kPanelRows * kQuadColumns;
    for (size_t column = 0; column < values.size(); column += kQuadColumns) {
      uint32_t quad = 0;
      std::memcpy(&quad, codes + column, sizeof quad);
      quad ^= offsets;
      std::memcpy(out + column * kPanelRows, &quad, sizeof quad);
    }
    return scale;
  }

  void place_float(std::span<const float> values, std::byte* group, int row) const {
    const auto place = [&](auto narrow) {
      auto* out = reinterpret_cast<decltype(narrow(0.0F))*>(group) + row;
      for (size_t i = 0; i < values.size(); ++i) out[i * kGroupRows] = narrow(values[i]);
    };
    if (packed_.dtype == DType::kBFloat16) return place(to_bfloat16);
    if (packed_.dtype == DType::kFloat16) return place(to_float16);
    place([](float value) { return value; });
  }

  const Context& context_;
  const LinearSpec& spec_;
  PackedLinear& packed_;
  Rows<float> values_;
  Rows<int8_t> codes_;
  std::atomic<const QuantizedTensor*> not_finite_{nullptr};
};

}  // namespace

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

std::unique_ptr<PackedLinear> pack_linear(const Context& context, const LinearSpec& spec,
                                          const Numerics& numerics, WeightArena& arena) {
  auto packed = std::make_unique<PackedLinear>();
  packed->dtype = numerics.weight_dtype(spec);
  const bool int8 = packed->dtype == DType::kInt8;
  if (int8 && spec.inputs() > kMaxInt8Columns) {
    throw_input_error("{} has {} columns, and int8 sums hold at most {}. Use --dtype float32.",
                      spec.parts.front().origin, spec.inputs(), kMaxInt8Columns);
  }
  packed->inputs = spec.inputs();
  packed->padded_inputs = int8 ? round_up(spec.inputs(), kRotationWidth) : spec.inputs();
  packed->outputs = spec.outputs();
  packed->swiglu = spec.swiglu;
  packed->groups = divide_up(packed->outputs, packed->outputs_per_group());
  packed->weights = arena.allocate(packed->groups * packed->group_bytes());
  if (int8) packed->scales.resize(packed->groups * kGroupRows);
  if (!spec.bias.empty()) packed->bias.resize(packed->groups * kGroupRows);
  packed->input_norm = spec.input_norm;
  packed->input_rounding = numerics.input_rounding(spec);
  if (numerics.rescores(spec)) packed->rescoring_rows = spec.parts.front();
  Packer(context, spec, *packed).pack();
  return packed;
}

}  // namespace octavo::cpu
