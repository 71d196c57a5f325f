#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sched/page_pool.h"

namespace octavo {

// Copies of recurrent state, each from the end of a published page. State cannot be cut back to an
// earlier token, so in a model that has it, a cached prefix is of use only up to a snapshot.
//
// The least recently used gives way, but never one that the current step reads or writes.
class SnapshotPool {
 public:
  // A snapshot of a sequence's progress is replaced by the next one, unless it has had a hit. These
  // are many, so they may push the others out of only half of the pool.
  enum class Kind { kLasting, kProgress };

  // Its slots follow those of the running sequences.
  SnapshotPool(int first_slot, int capacity) : first_slot_(first_slot), entries_(capacity) {}

  bool has(PrefixId prefix) const { return find(prefix) >= 0; }

  void start_step() { ++step_; }
  // Before any `take` of the step. The pool must have the prefix.
  SlotId use(PrefixId prefix);
  std::optional<SlotId> take(Kind kind);
  // After the step that filled the slot.
  void publish(SlotId slot, PrefixId prefix);
  void drop_progress(PrefixId prefix);

 private:
  struct Entry {
    std::optional<PrefixId> prefix;
    Kind kind = Kind::kLasting;
    // 0 while the slot is free.
    uint64_t last_step = 0;
  };

  // An index, or -1.
  int find(PrefixId prefix) const;

  int first_slot_;
  std::vector<Entry> entries_;
  uint64_t step_ = 0;
};

}  // namespace octavo
