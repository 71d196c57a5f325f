// Transforms that leave a layer's function as it was, and need nothing at run time.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "quantize/rounding/sites.h"
#include "quantize/rounding/tensor_set.h"

namespace octavo {

// An empty list changes nothing.
struct Folds {
  // A list for each site. Each number divides an input channel in the site's maker, and multiplies
  // the column of every matrix that reads it.
  std::vector<std::vector<float>> input_divisors;
  // Each divides a channel of a KV head's keys, and multiplies that of its queries.
  std::vector<float> key_divisors;

  void pass(Archive& archive) { archive(input_divisors, key_divisors); }
};

// For each channel of the query heads, the channel of its KV head.
std::vector<int> kv_channels(const AttentionLayout& attention);

// The divisors nearest to these with which the gains of the site's norm can be stored exactly.
void fit_to_gains(DType dtype, const Site& site, const TensorSet& layer,
                  std::vector<float>& divisors);

// A matrix with a factor for each row and each column, which are applied as it is read.
class FoldedMatrix {
 public:
  explicit FoldedMatrix(QuantizedTensor source);

  int rows() const { return source_.rows; }
  int columns() const { return source_.columns; }
  DType dtype() const { return source_.dtype; }
  const std::string& origin() const { return source_.origin; }
  void read_row(int row, std::span<float> out) const;
  // With the factors applied, in the source's type.
  QuantizedTensor stored() const;

  std::vector<float> row_factors;
  std::vector<float> column_factors;

 private:
  QuantizedTensor source_;
};

// Changes the gains, biases and gates in `layer`, and returns its matrices by name.
std::map<std::string, FoldedMatrix> apply_folds(DType dtype, const LayerSites& sites,
                                                const Folds& folds, TensorSet& layer);

}  // namespace octavo
