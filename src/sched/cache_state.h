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

// Who may use which part of the two pools. A running sequence holds one page for every
// kPageTokens tokens, and one state slot: so the slots also bound how many run at once.
struct CacheState {
  CacheState(int page_count, int slot_count) : pages(page_count), slots(slot_count) {}

  FreeList<PageId> pages;
  FreeList<SlotId> slots;
};

}  // namespace octavo
