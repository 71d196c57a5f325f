#include "loader/dry_run.h"

#include <algorithm>

#include "ops/int4_weights.h"

namespace octavo {

QuantizedTensor ShapeReader::matrix(const MatrixName& name, int rows, int columns) {
  parameters_ += static_cast<uint64_t>(rows) * columns;
  if (name.is_table) table_parameters_ += static_cast<uint64_t>(rows) * columns;
  const LayerScheme* scheme =
      name.usually_float ? nullptr : quantization_.likely_scheme(name.module);
  if (scheme == nullptr) return {.dtype = float_dtype_, .rows = rows, .columns = columns};
  return {.dtype = scheme->dtype,
          .rows = rows,
          .columns = columns,
          .block_columns = scheme->group_columns > 0 ? scheme->group_columns : columns};
}

std::vector<float> ShapeReader::vector(const VectorName& /*name*/, int size) {
  parameters_ += size;
  return std::vector<float>(size);
}

uint64_t SizeCounter::matrix_bytes(int rows, int columns, DType dtype) const {
  const size_t scale_bytes = dtype == DType::kInt8 ? sizeof(float) : 0;
  return (size_of(dtype) * columns + scale_bytes) * rows;
}

uint64_t SizeCounter::layer_bytes(const LinearSpec& spec) {
  const DType dtype = numerics_.weight_dtype(spec);
  if (spec.role == LinearSpec::Role::kLayer) {
    layer_dtype_ = std::max(layer_dtype_, dtype);
    const auto stored = std::ranges::find(spec.parts, DType::kInt4, &QuantizedTensor::dtype);
    if (dtype == DType::kInt8 && stored != spec.parts.end()) widened_origin_ = stored->origin;
  }
  if (dtype == DType::kInt4)
    return (Int4Format::of(spec.parts).row_bytes() + sizeof(float)) * spec.rows();
  return matrix_bytes(spec.rows(), spec.inputs(), dtype);
}

std::unique_ptr<LinearWeights> SizeCounter::store_linear(const LinearSpec& spec) {
  other_bytes_ += layer_bytes(spec);
  for (const AdapterTerm& term : spec.adapters) {
    other_bytes_ += size_of(numerics_.adapter_dtype(spec)) * term.down.rows *
                    (term.down.columns + term.up.rows);
  }
  return nullptr;
}

std::unique_ptr<ExpertsWeights> SizeCounter::store_experts(const ExpertsSpec& spec) {
  if (spec.shared)
    other_bytes_ += layer_bytes(spec.shared->gate_up) + layer_bytes(spec.shared->down);
  const auto& [gate_up, down] = spec.routed.front();
  bytes_per_expert_ += layer_bytes(gate_up) + layer_bytes(down);
  parameters_per_expert_ += uint64_t{3} * down.inputs() * down.rows();
  experts_per_layer_ = static_cast<int>(spec.routed.size());
  return nullptr;
}

}  // namespace octavo
