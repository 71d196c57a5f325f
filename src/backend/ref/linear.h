#pragma once

#include <vector>

#include "backend/ref/numbers.h"
#include "ops/numerics.h"
#include "ops/peak_columns.h"

namespace octavo::ref {

class Linear : public LinearWeights {
 public:
  Linear(LinearSpec spec, const Numerics& numerics, const PeakColumns& peak_columns = {});

  // `is_first` says that the input is of a sequence's first token.
  Row apply(const Row& input, bool is_first, AdapterId adapter = AdapterId::kNone) const;

 private:
  LinearSpec spec_;
  DType dtype_;
  bool is_rotated_;
  bool rescores_;
  bool spares_first_rows_;
  std::optional<InputRounding> input_rounding_;
  std::vector<Row> rows_;
};

}  // namespace octavo::ref
