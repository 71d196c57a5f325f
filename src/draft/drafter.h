#pragma once

#include <array>
#include <memory>
#include <span>

#include "loader/loaded_model.h"
#include "sched/scheduler.h"

namespace octavo {

// One sequence's part in a step.
struct DraftJob {
  Sequence* sequence = nullptr;
  const SamplingParams* sampling = nullptr;
  // Of its request, at the step's start.
  int prompt_tokens = 0;
  int output_tokens = 0;
  int tokens_left = 0;
  // Known tokens. Only a job that computes just the last of them has drafts.
  int token_count = 0;
  std::array<TokenId, kMaxDrafts> drafts{};
  int draft_count = 0;
  int accepted = 0;
  // The drafts are a Drafter's. sched/draft_budget.h says what the others mean.
  bool by_model = false;
  std::array<float, kMaxDrafts> uncertainties{};
  double misses_per_uncertainty = 0;
  double least_chance = 0;
};

// A model that guesses tokens. A wrong guess costs time, and never changes a result.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // The time of guessing one more token, over that of the model's step.
  virtual double cost() const = 0;
  virtual bool can_draft(const DraftJob& job) const = 0;
  // Fills the drafts and uncertainties of the jobs that are its own, and stops when they have less
  // than their least chance. The sequences have the pages for them.
  virtual void propose(std::span<DraftJob> jobs) = 0;
  // After every step's sampling, while its activations stand and before the scheduler counts it.
  virtual void follow(std::span<const DraftJob> jobs) = 0;
};

// Runs a smaller model.
std::unique_ptr<Drafter> make_model_drafter(const EngineOptions& options, const ModelPlan& plan);
// Runs the model's own draft head. `model` must outlive it.
std::unique_ptr<Drafter> make_head_drafter(const ModelPlan& plan, LoadedModel& model);

}  // namespace octavo
