#include "loader/dry_run.h"

namespace octavo {

QuantizedTensor ShapeReader::matrix(const MatrixName& name, int rows, int columns) {
  parameters_ += static_cast<uint64_t>(rows) * columns;
  if (name.is_table) table_parameters_ += static_cast<uint64_t>(rows) * columns;
  return {
      .dtype = name.usually_float ? float_dtype_ : layer_dtype_, .rows = rows, .columns = columns};
}

std::vector<float> ShapeReader::vector(const VectorName& /*name*/, int size) {
  parameters_ += size;
  return std::vector<float>(size);
}

uint64_t SizeCounter::matrix_bytes(int rows, int columns, DType dtype) const {
  const size_t scale_bytes = dtype == DType::kInt8 ? sizeof(float) : 0;
  return (size_of(dtype) * columns + scale_bytes) * rows;
}

uint64_t SizeCounter::bytes_of(const LinearSpec& spec) {
  const DType dtype = numerics_.weight_dtype(spec);
  if (spec.role == LinearSpec::Role::kLayer) layer_dtype_ = dtype;
  return matrix_bytes(spec.rows(), spec.inputs(), dtype);
}

std::unique_ptr<LinearWeights> SizeCounter::store_linear(const LinearSpec& spec) {
  other_bytes_ += bytes_of(spec);
  return nullptr;
}

std::unique_ptr<ExpertsWeights> SizeCounter::store_experts(const ExpertsSpec& spec) {
  if (spec.shared) other_bytes_ += bytes_of(spec.shared->gate_up) + bytes_of(spec.shared->down);
  const auto& [gate_up, down] = spec.routed.front();
  bytes_per_expert_ += bytes_of(gate_up) + bytes_of(down);
  parameters_per_expert_ += uint64_t{3} * down.inputs() * down.rows();
  experts_per_layer_ = static_cast<int>(spec.routed.size());
  return nullptr;
}

}  // namespace octavo
