#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "backend/ref/numbers.h"
#include "ops/batch.h"

namespace octavo::ref {

class Attention {
 public:
  explicit Attention(DType cache_dtype) : cache_dtype_(cache_dtype) {}

  // Stores the keys and values of one row of the batch, and attends to the sequence up to it. With
  // a key choice, `chosen` says which of the whole blocks it sees.
  Row apply(const Batch& batch, int row, const AttentionSpec& layer, const Row& angles,
            const Row& qkv, const std::vector<bool>& chosen);

 private:
  // Whether it is windowed, page, token in the page, layer and KV head.
  using Place = std::tuple<bool, PageId, int, int, int>;
  struct Entry {
    Row key;
    Row value;
  };

  // Pads a head, and rotates it for an int8 cache. Doing it twice gives the head back.
  Row in_cache_basis(Row head) const;

  DType cache_dtype_;
  std::map<Place, Entry> cache_;
};

}  // namespace octavo::ref
