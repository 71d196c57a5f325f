#include "backend/cpu/packer.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "backend/cpu/row_reader.h"

namespace octavo::cpu {
namespace {

void place_float(std::span<const float> values, const PackedLinear& packed, int group, int row) {
  const auto place = [&](auto narrow) {
    auto* out = reinterpret_cast<decltype(narrow(0.0F))*>(packed.values(group)) + row;
    for (size_t i = 0; i < values.size(); ++i) out[i * kGroupRows] = narrow(values[i]);
  };
  if (packed.dtype == DType::kBFloat16) return place(to_bfloat16);
  if (packed.dtype == DType::kFloat16) return place(to_float16);
  place([](float value) { return value; });
}

void place_int4(const Int4Row& own, const PackedLinear& packed, int group, int row) {
  const Int4Format& format = packed.int4;
  packed.scales(group)[row] = own.scale;
  auto* out = reinterpret_cast<uint8_t*>(packed.scales(group) + kGroupRows);
  for (int column = 0, index = 0; column < format.columns; ++index) {
    if (!format.rotated) reinterpret_cast<float*>(out)[row] = own.group_scales[index];
    out += kGroupRows * format.note_bytes();
    out[row - kGroupRows] = own.notes[index];
    for (const int end = std::min(column + format.group_columns, format.columns); column < end;
         column += 2 * kQuadColumns, out += kInt4StepBytes) {
      uint32_t quads[2];
      std::memcpy(quads, &own.codes[column], sizeof quads);
      quads[0] |= quads[1] << 4;
      std::memcpy(out + row * kQuadColumns, quads, kQuadColumns);
    }
  }
}

}  // namespace

void Packer::reserve_for(const LinearSpec& spec) {
  const int threads = context_.pool.threads();
  for (const QuantizedTensor& part : spec.parts) {
    stored_.reserve(threads, static_cast<int>(kPanelRows * part.row_stride_bytes()));
  }
  values_.reserve(threads, round_up(spec.inputs(), kRotationWidth));
  codes_.reserve(threads, values_.width());
  int4_rows_.resize(threads);
  for (Int4Row& row : int4_rows_) row.reserve(values_.width());
}

const QuantizedTensor* Packer::pack(std::span<const Job> jobs) {
  int most_groups = 0;
  for (const Job& job : jobs) {
    most_groups = std::max(most_groups, job.packed->groups);
    for (const QuantizedTensor& part : job.spec->parts) part.make_values();
  }
  std::atomic<const QuantizedTensor*> not_finite = nullptr;
  context_.pool.for_each(static_cast<int>(jobs.size()) * most_groups, [&](int task, int thread) {
    const Job& job = jobs[task / most_groups];
    if (task % most_groups >= job.packed->groups) return;
    if (const auto* part = pack_group(job, task % most_groups, thread)) not_finite = part;
  });
  for (const Job& job : jobs) {
    for (const QuantizedTensor& part : job.spec->parts) part.require_unchanged();
  }
  return not_finite;
}

void Packer::load(const LinearSpec& spec, PackedLinear& packed, WeightArena& arena) {
  reserve_for(spec);
  packed.weights = arena.allocate(packed.size_bytes());
  const Job job = {&spec, &packed};
  if (const QuantizedTensor* part = pack({&job, 1})) refuse_not_finite(*part);
}

const QuantizedTensor* Packer::pack_group(const Job& job, int group, int thread) const {
  const PackedLinear& packed = *job.packed;
  const std::span<float> values = values_.row(thread).first(packed.padded_inputs);
  RowReader reader(stored_.row(thread), kPanelRows);
  Int4Row& int4 = int4_rows_[thread];
  const bool keeps_codes = packed.dtype == DType::kInt4 && !packed.int4.rotated;
  const QuantizedTensor* not_finite = nullptr;
  for (int row_in_group = 0; row_in_group < kGroupRows; ++row_in_group) {
    int row = packed.source_row(group * kGroupRows + row_in_group);
    const float scale = job.spec->scale_of_row(row);
    const QuantizedTensor* part = job.spec->parts.data();
    for (; row >= part->rows; ++part) row -= part->rows;
    std::ranges::fill(values.subspan(row < 0 ? 0 : packed.inputs), 0.0F);
    if (keeps_codes && row < 0) {
      int4.clear(packed.int4);
    } else if (keeps_codes) {
      int4.keep(packed.int4, *part, row, reader.read_stored(*part, row), packed.input_order);
      if (std::isnan(int4.scale)) not_finite = part;
    } else if (row >= 0) {
      reader.read(*part, row, values.first(packed.inputs));
      if (!context_.vectors.all_finite(values)) {
        not_finite = part;
        // FP16 would saturate an infinity.
        values.front() = std::nanf("");
      }
    }
    if (packed.int4.rotated) {
      context_.vectors.rotate(values, kRotationWidth);
      int4.round(values);
    }
    if (packed.dtype == DType::kInt4) {
      place_int4(int4, packed, group, row_in_group);
    } else if (packed.dtype == DType::kInt8) {
      place_int8(values, packed, group, row_in_group, thread);
    } else {
      place_float(values, packed, group, row_in_group);
    }
    if (is_integer(packed.dtype)) packed.scales(group)[row_in_group] *= scale;
  }
  if (packed.dtype == DType::kInt8 && context_.int8.mark != nullptr) {
    context_.int8.mark(reinterpret_cast<const uint8_t*>(packed.values(group)), packed.padded_inputs,
                       packed.marks(group));
  }
  return not_finite;
}

void Packer::place_int8(std::span<float> values, const PackedLinear& packed, int group, int row,
                        int thread) const {
  int8_t* codes = codes_.data(thread);
  context_.vectors.rotate(values, kRotationWidth);
  packed.scales(group)[row] = context_.vectors.quantize(values, codes).scale;
  packed.peak_columns.cancel_errors(values, packed.scales(group)[row], codes);
  // Adding 128 to a byte only flips its top bit.
  const uint32_t offsets = context_.int8.weight_offset * 0x01010101U;
  std::byte* out = packed.values(group) + row / kPanelRows * kPanelRows * values.size() +
                   row % kPanelRows * kQuadColumns;
  for (size_t column = 0; column < values.size(); column += kQuadColumns) {
    uint32_t quad = 0;
    std::memcpy(&quad, codes + column, sizeof quad);
    quad ^= offsets;
    std::memcpy(out + column * kPanelRows, &quad, sizeof quad);
  }
}

}  // namespace octavo::cpu
