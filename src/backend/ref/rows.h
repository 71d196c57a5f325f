// Operations on a row by itself, or with the rows that a cache keeps of earlier tokens.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "backend/ref/numbers.h"
#include "ops/batch.h"

namespace octavo::ref {

// `other` may be null.
void map_row(const RowMapSpec& map, const Row& in, const Row* other, Row& out);

// Each of these takes one row of the batch, after the rows before it.
class RowCache {
 public:
  void convolve(const Batch& batch, int row, const ConvolutionSpec& layer, const Row& in, Row& out);
  // For each whole block up to the row, whether the row sees it.
  std::vector<bool> choose_blocks(const Batch& batch, int row, const KeyChoiceSpec& choice,
                                  const Row& in);

 private:
  Row& kept(const Batch& batch, int row, int position, bool windowed, int column);

  // By whether the cache is windowed, page, token in the page and column.
  std::map<std::tuple<bool, PageId, int, int>, Row> rows_;
};

}  // namespace octavo::ref
