#pragma once

#include <vector>

#include "backend/cpu/context.h"

namespace octavo::cpu {

class WeightArena;

// What the adapters add to one linear layer.
class PackedAdapters {
 public:
  PackedAdapters() = default;
  // `dtype` is kFloat16 or kFloat32.
  PackedAdapters(const LinearSpec& spec, DType dtype, WeightArena& arena);

  bool empty() const { return terms_.empty(); }
  bool has(AdapterId adapter) const;
  // Of `out`, and of `in`, which is zero past the layer's inputs.
  static int room_for(int values) { return round_up(values, kTileColumns) + kTileColumns; }
  // Gives a value for each row of the layer's parts. `in` has been through its norm.
  void apply(const VectorKernels& vectors, AdapterId adapter, const float* in, float* out) const;

 private:
  struct Term {
    AdapterId adapter;
    IndexRange rows;
    float scale;
    ThinMatrix down;
    ThinMatrix up;
  };

  int rows_ = 0;
  // By adapter, and then by row.
  std::vector<Term> terms_;
};

}  // namespace octavo::cpu
