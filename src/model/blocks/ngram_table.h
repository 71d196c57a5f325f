#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/blocks/model_builder.h"

namespace octavo {

// Embeddings of n-grams. They stay in their files, since they may be larger than all layers and a
// token needs a few rows.
class NgramTable {
 public:
  NgramTable(const ModelBuilder& builder, const NgramsLayout& layout);

  // A row for each head, one after another. The heads of shorter n-grams come first.
  void look_up(const Batch& batch, int row, std::span<float> values) const;

 private:
  void read_shards(const ModelBuilder& builder, const NgramsLayout& layout);

  std::vector<int64_t> multipliers_;
  std::vector<int64_t> head_sizes_;
  std::vector<int64_t> head_offsets_;
  TokenId boundary_;
  // All but the last have equally many rows.
  std::vector<QuantizedTensor> shards_;
};

}  // namespace octavo
