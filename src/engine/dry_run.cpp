#include "engine/dry_run.h"

namespace octavo {

QuantizedTensor ShapeReader::matrix(const std::string& module, int rows, int columns) {
  parameters_ += static_cast<uint64_t>(rows) * columns;
  const bool in_a_layer = module.find(".layers.") != std::string::npos;
  return {.dtype = in_a_layer ? layer_dtype_ : float_dtype_, .rows = rows, .columns = columns};
}

std::vector<float> ShapeReader::vector(const std::string& /*tensor_name*/, int size) {
  parameters_ += size;
  return std::vector<float>(size);
}

std::unique_ptr<LinearWeights> SizeCounter::store_linear(const LinearSpec& spec) {
  const DType dtype = numerics_.weight_dtype(spec);
  const size_t scale_bytes = dtype == DType::kInt8 ? sizeof(float) : 0;
  size_bytes_ += (size_of(dtype) * spec.inputs() + scale_bytes) * spec.rows();
  if (spec.role == LinearSpec::Role::kLayer) layer_dtype_ = dtype;
  return nullptr;
}

}  // namespace octavo
