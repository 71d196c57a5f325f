#pragma once

#include <vector>

#include "backend/ref/numbers.h"
#include "ops/numerics.h"

namespace octavo::ref {

class Linear : public LinearWeights {
 public:
  Linear(LinearSpec spec, const Numerics& numerics);

  Row apply(const Row& input) const;

 private:
  // A weight row or an input, as the product sees it.
  Row operand(Row row) const;

  LinearSpec spec_;
  DType dtype_;
  bool rescores_;
  std::optional<InputRounding> input_rounding_;
  std::vector<Row> rows_;
};

}  // namespace octavo::ref
