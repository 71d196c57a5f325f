#pragma once

#include <vector>

#include "base/error.h"
#include "ops/batch.h"

namespace octavo {

// The free entries of one pool. The last one returned is taken first, so that the memory which
// has ever been touched is no more than the most that was in use at once.
template <class Id>
class FreeList {
 public:
  explicit FreeList(int capacity) : capacity_(capacity) {
    free_.reserve(capacity);
    for (int index = capacity - 1; index >= 0; --index) free_.push_back(static_cast<Id>(index));
  }

  int capacity() const { return capacity_; }
  int free_count() const { return static_cast<int>(free_.size()); }

  Id take() {
    OCTAVO_CHECK(!free_.empty());
    const Id id = free_.back();
    free_.pop_back();
    return id;
  }
  void give_back(Id id) { free_.push_back(id); }

 private:
  int capacity_;
  std::vector<Id> free_;
};

}  // namespace octavo
