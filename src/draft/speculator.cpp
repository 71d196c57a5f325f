#include "draft/speculator.h"

#include <algorithm>

namespace octavo {
namespace {

bool is_decoding(const DraftJob& job) {
  return job.output_tokens > 0 && job.sequence->computed_tokens + 1 == job.sequence->known_tokens();
}

}  // namespace

Speculator::Speculator(const EngineOptions& options, const ModelPlan& plan, LoadedModel& model,
                       const StepCosts& costs)
    : max_drafts_(plan.speculation.max_drafts),
      max_model_drafts_(plan.speculation.max_model_drafts),
      max_rows_(plan.max_step_tokens),
      costs_(costs),
      histories_(plan.running_slots) {
  if (plan.speculation.longest_match > 0) recall_.emplace(plan.speculation);
  if (plan.draft) drafter_ = make_model_drafter(options, plan);
  if (model.model.has_draft_head()) drafter_ = make_head_drafter(plan, model);
  offers_.reserve(plan.running_slots);
}

DraftOffer Speculator::offer_for(DraftJob& job) {
  History& history = history_of(*job.sequence);
  // The last token of an answer needs no row of its own.
  const int most = std::min(max_drafts_, job.tokens_left - 1);
  if (recall_) recall_->guess(*job.sequence, most, history.guesses);
  const std::span<const float> chances = history.guesses.chances();
  const double rate = history.acceptance.rate();
  job.by_model =
      drafter_ && (chances.empty() || chances.front() < rate) && drafter_->can_draft(job);
  if (job.by_model) return {.most = std::min(most, max_model_drafts_), .rate = rate};
  return {.most = static_cast<int>(chances.size()), .chances = chances};
}

void Speculator::add_drafts(std::span<DraftJob> jobs, CacheState& cache) {
  learns_ = false;
  // A prompt has a better use for every row.
  if (!std::ranges::all_of(jobs, is_decoding)) return;
  DraftCosts costs = {.step = costs_, .round = drafter_ ? drafter_->cost() : 0};
  offers_.clear();
  for (DraftJob& job : jobs) {
    costs.work.add(job.sequence->computed_tokens, 1, 1);
    offers_.push_back(offer_for(job));
  }
  // Successors are seldom sure enough to pay for a row that costs half of what the others do.
  learns_ = recall_ && recall_->learns() &&
            costs.seconds_with(1) < costs.seconds_with(0) * (1 + 0.5 / costs.work.rows);
  choose_draft_counts(offers_, costs, max_rows_);
  leave_room_for_sure_drafts(offers_, max_rows_);
  for (size_t i = 0; i < jobs.size(); ++i) {
    DraftJob& job = jobs[i];
    const History& history = history_of(*job.sequence);
    job.misses_per_uncertainty = history.acceptance.misses_per_uncertainty();
    job.least_chance = offers_[i].least_chance;
    job.draft_count = make_room_for_drafts(*job.sequence, offers_[i].count, cache);
    if (!job.by_model) std::ranges::copy(history.guesses.tokens(), job.drafts.begin());
  }
  if (drafter_) drafter_->propose(jobs);
}

void Speculator::learn(const Sequence& sequence, const Batch& batch, int row,
                       const SampleResult& result) {
  const bool is_draft = row > batch.spans[batch.span_of_row[row]].first_row;
  const TokenId earlier =
      is_draft ? batch.tokens[row - 1] : (*sequence.tokens)[batch.positions[row] - 1];
  recall_->learn(sequence.cache_salt, {earlier, batch.tokens[row]},
                 std::span(result.top).first(result.top_count));
}

void Speculator::follow(std::span<const DraftJob> jobs) {
  for (const DraftJob& job : jobs) {
    const Sequence& sequence = *job.sequence;
    History& history = history_of(sequence);
    history.guesses.settle(
        std::span(*sequence.tokens).subspan(sequence.computed_tokens + job.token_count));
    history.acceptance.note(std::span(job.uncertainties).first(job.by_model ? job.draft_count : 0),
                            job.by_model ? job.accepted : 0);
  }
  if (drafter_) drafter_->follow(jobs);
}

void Speculator::keep_answer(const Sequence& sequence, int prompt_tokens) {
  if (!recall_) return;
  recall_->keep_answer(sequence.cache_salt, std::span(*sequence.tokens).subspan(prompt_tokens));
}

Speculator::History& Speculator::history_of(const Sequence& sequence) {
  History& history = histories_[static_cast<size_t>(*sequence.slot)];
  if (history.sequence != sequence.id) history = {.sequence = sequence.id};
  return history;
}

}  // namespace octavo
