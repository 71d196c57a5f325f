#pragma once

#include <algorithm>
#include <span>

#include "backend/cpu/kernels/vector_kernels.h"

namespace octavo::cpu {

// Fills `indices` with the places of the largest values: largest first, and the earlier of equal
// ones first. It must not be longer than `values`, which must hold no NaN.
inline void find_largest(const VectorKernels& vectors, std::span<const float> values,
                         std::span<int32_t> indices) {
  if (indices.empty()) return;
  const auto before = [&](int32_t a, int32_t b) {
    return values[a] > values[b] || (values[a] == values[b] && a < b);
  };
  // A heap with the worst on top. Few values beat it, so the time goes to the vectorised search.
  size_t at = 0;
  for (int32_t& index : indices) index = static_cast<int32_t>(at++);
  std::ranges::make_heap(indices, before);
  while ((at = vectors.find_above(values, at, values[indices.front()])) < values.size()) {
    std::ranges::pop_heap(indices, before);
    indices.back() = static_cast<int32_t>(at++);
    std::ranges::push_heap(indices, before);
  }
  std::ranges::sort_heap(indices, before);
}

}  // namespace octavo::cpu
