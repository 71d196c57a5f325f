#include "ops/numerics.h"

#include <algorithm>

namespace octavo {

DType Numerics::weight_dtype(const LinearSpec& spec) const {
  const bool stored_in_8_bits = std::ranges::all_of(
      spec.parts, [](const QuantizedTensor& part) { return size_of(part.dtype) == 1; });
  const bool is_head = spec.role == LinearSpec::Role::kHead;
  if (mode == Mode::kInt8Everywhere) return DType::kInt8;
  if (mode == Mode::kInt8WhereStored && (stored_in_8_bits || is_head)) return DType::kInt8;

  const DType first = spec.parts.front().dtype;
  const bool plain_and_alike = std::ranges::all_of(spec.parts, [&](const QuantizedTensor& part) {
    return part.dtype == first && part.scales.empty() && size_of(part.dtype) > 1;
  });
  if (plain_and_alike && first != DType::kFloat32) return first;
  return narrow_float32_to.value_or(DType::kFloat32);
}

bool Numerics::rescores(const LinearSpec& spec) const {
  return spec.role == LinearSpec::Role::kHead && weight_dtype(spec) == DType::kInt8;
}

}  // namespace octavo
