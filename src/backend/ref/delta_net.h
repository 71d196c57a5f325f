#pragma once

#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "backend/ref/numbers.h"
#include "ops/batch.h"

namespace octavo::ref {

class DeltaNet {
 public:
  // Takes one row of the batch, after the rows before it.
  Row apply(const Batch& batch, int row, const DeltaNetSpec& layer, const Row& qkvz,
            const Row& gates);

 private:
  struct State {
    // The last rows of `qkvz`, oldest first.
    std::deque<Row> recent;
    // [value head][value dimension][key dimension]
    std::vector<std::vector<Row>> memories;
  };

  struct Slot {
    State state;
    // The state after each draft of the last span.
    std::vector<State> after_drafts;
  };

  State& state_for(const Batch& batch, int row, const DeltaNetSpec& layer);

  // By slot and layer.
  std::map<std::pair<SlotId, int>, Slot> slots_;
};

}  // namespace octavo::ref
