#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "draft/drafter.h"
#include "draft/recall.h"
#include "sched/draft_budget.h"

namespace octavo {

// Decides which sequences of a step get drafts, from where, and how many.
class Speculator {
 public:
  // `model` and `costs` must outlive it.
  Speculator(const EngineOptions& options, const ModelPlan& plan, LoadedModel& model,
             const StepCosts& costs);

  // Between start_step and the forward pass.
  void add_drafts(std::span<DraftJob> jobs, CacheState& cache);
  // Of how many of each row's likeliest tokens this step would learn. It can be 0.
  int learned_tokens() const { return learns_ ? Successors::kLearned : 0; }
  // For a row of the batch, whether its token is the sequence's or a wrong draft.
  void learn(const Sequence& sequence, const Batch& batch, int row, const SampleResult& result);
  // After sampling, and before finish_step.
  void follow(std::span<const DraftJob> jobs);
  // For a sequence that has ended well.
  void keep_answer(const Sequence& sequence, int prompt_tokens);

 private:
  struct History {
    SequenceId sequence{};
    Guesses guesses;
    Acceptance acceptance;
  };

  History& history_of(const Sequence& sequence);
  DraftOffer offer_for(DraftJob& job);

  // It has either, or both.
  std::optional<Recall> recall_;
  std::unique_ptr<Drafter> drafter_;
  int max_drafts_;
  int max_model_drafts_;
  int max_rows_;
  const StepCosts& costs_;
  bool learns_ = false;
  // One for each slot.
  std::vector<History> histories_;
  std::vector<DraftOffer> offers_;
};

}  // namespace octavo
