// Transforms that leave a layer's function as it was, and need nothing at run time.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "quantize/sites.h"
#include "quantize/tensor_set.h"

namespace octavo {

// An empty list changes nothing.
struct Folds {
  // Each divides an input channel where it is made: in the norm's gain, or in a row of v_proj or
  // up_proj. The site's column is multiplied by it.
  PerSite<std::vector<float>> input_divisors;
  // Each divides a channel of a KV head's keys, and multiplies that of its queries.
  std::vector<float> key_divisors;
};

// For each channel of the query heads, the channel of its KV head.
std::vector<int> kv_channels(const ModelConfig& config);

// A matrix with a factor for each row and each column, which are applied as it is read.
class FoldedMatrix {
 public:
  explicit FoldedMatrix(QuantizedTensor source);

  int rows() const { return source_.rows; }
  int columns() const { return source_.columns; }
  const std::string& origin() const { return source_.origin; }
  void read_row(int row, std::span<float> out) const;

  std::vector<float> row_factors;
  std::vector<float> column_factors;

 private:
  QuantizedTensor source_;
};

// Changes the gains and biases in `layer`, and returns its matrices by name.
std::map<std::string, FoldedMatrix> apply_folds(const ModelConfig& config, const LayerNames& names,
                                                const Folds& folds, TensorSet& layer);

}  // namespace octavo
