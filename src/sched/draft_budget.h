// How many drafts are worth checking in a step. It looks at no clock, so equal costs give equal
// counts.
#pragma once

#include <span>

#include "sched/step_costs.h"

namespace octavo {

struct DraftCosts {
  StepCosts step;
  // The step without drafts.
  StepWork work;
  // The time that a model takes to guess one more token, over that of a step.
  double round = 0;

  double seconds_with(int drafts) const { return step.seconds(work.with_drafts(drafts)); }
  double round_seconds(int rows) const {
    return rows == 0 ? 0 : round * step.seconds({.rows = rows, .logit_rows = rows});
  }
};

// How often a sequence's recent drafts were right.
class Acceptance {
 public:
  // The chance of a draft, given that those before it are right.
  double rate() const;
  // A drafting model's uncertainty is the probability that it gave to the tokens that it did not
  // choose. This many drafts were wrong for each unit of it.
  double misses_per_uncertainty() const;
  // There is an uncertainty for each draft. Without drafts, the past fades, so that a sequence
  // tries again in time.
  void note(std::span<const float> uncertainties, int accepted);

 private:
  double right_ = 0;
  double checked_ = 0;
  double uncertainty_ = 0;
};

struct DraftOffer {
  int most = 0;
  // Each draft's chance, given that those before it are right: `rate` if a model is to make them,
  // and `chances` if they are made already.
  double rate = 0;
  std::span<const float> chances;
  int count = 0;
  // One more draft pays if those before it are all right with at least this chance.
  double least_chance = 0;
};

// There is an offer for each sequence of the step. Sets the counts that give the most tokens in a
// given time, with at most `max_rows` rows in all.
void choose_draft_counts(std::span<DraftOffer> offers, const DraftCosts& costs, int max_rows);

// A model stops by itself at `least_chance`, so this raises each of its counts that is not zero
// as far as its `most` and the rows allow.
void leave_room_for_sure_drafts(std::span<DraftOffer> offers, int max_rows);

}  // namespace octavo
