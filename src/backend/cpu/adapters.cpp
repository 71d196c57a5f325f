#include "backend/cpu/adapters.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "backend/cpu/packed_linear.h"

namespace octavo::cpu {
namespace {

// Its values lie around 1 afterwards, which FP16 holds best. `scale` makes up for that.
ThinMatrix pack_thin(const QuantizedTensor& tensor, bool rank_is_rows, DType dtype,
                     WeightArena& arena, float& scale) {
  std::vector<float> values(static_cast<size_t>(tensor.rows) * tensor.columns);
  for (int row = 0; row < tensor.rows; ++row) {
    tensor.dequantize_row(
        row, std::span(values).subspan(static_cast<size_t>(row) * tensor.columns, tensor.columns));
  }
  float largest = 0;
  for (const float value : values) {
    if (!std::isfinite(value)) refuse_not_finite(tensor);
    largest = std::max(largest, std::abs(value));
  }
  const int exponent = std::isnormal(largest) ? std::ilogb(largest) : 0;
  scale = std::ldexp(scale, exponent);

  ThinMatrix matrix = {
      .dtype = dtype,
      .rank = round_up(rank_is_rows ? tensor.rows : tensor.columns, kRankMultiple),
      .long_side = round_up(rank_is_rows ? tensor.columns : tensor.rows, kWidestVector)};
  std::byte* const packed = arena.allocate(size_of(dtype) * matrix.rank * matrix.long_side);
  for (int at = 0; at < std::ssize(values); ++at) {
    const auto [row, column] = std::div(at, tensor.columns);
    const size_t place = rank_is_rows ? matrix.place_of(row, column) : matrix.place_of(column, row);
    const float value = std::ldexp(values[at], -exponent);
    if (dtype == DType::kFloat32) {
      reinterpret_cast<float*>(packed)[place] = value;
    } else {
      reinterpret_cast<uint16_t*>(packed)[place] = to_float16(value);
    }
  }
  matrix.values = packed;
  return matrix;
}

}  // namespace

PackedAdapters::PackedAdapters(const LinearSpec& spec, DType dtype, WeightArena& arena)
    : rows_(spec.rows()) {
  std::vector<AdapterTerm> sorted = spec.adapters;
  std::ranges::stable_sort(sorted, {}, &AdapterTerm::adapter);
  for (const AdapterTerm& given : sorted) {
    Term& term = terms_.emplace_back(Term{
        .adapter = given.adapter, .rows = {given.first_row, given.up.rows}, .scale = given.scale});
    term.down = pack_thin(given.down, /*rank_is_rows=*/true, dtype, arena, term.scale);
    term.up = pack_thin(given.up, /*rank_is_rows=*/false, dtype, arena, term.scale);
  }
}

bool PackedAdapters::has(AdapterId adapter) const {
  return std::ranges::binary_search(terms_, adapter, {}, &Term::adapter);
}

void PackedAdapters::apply(const VectorKernels& vectors, AdapterId adapter, const float* in,
                           float* out) const {
  int done = 0;
  for (const Term& term : std::ranges::equal_range(terms_, adapter, {}, &Term::adapter)) {
    std::array<float, kMaxAdapterRank> thin;
    vectors.project_down(term.down, in, thin.data());
    vectors.scale(std::span(thin).first(term.down.rank), term.scale, thin.data());
    std::fill(out + done, out + term.rows.first, 0.0F);
    vectors.project_up(term.up, thin.data(), out + term.rows.first);
    done = term.rows.first + term.rows.count;
  }
  std::fill(out + done, out + room_for(rows_), 0.0F);
}

}  // namespace octavo::cpu
