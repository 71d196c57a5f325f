#include "engine/step_runner.h"

#include <utility>

namespace octavo {

StepRunner::StepRunner(LoadedModel model, CacheState cache)
    : model_(std::move(model)), cache_(std::move(cache)), plan_storage_(cache_.slots.capacity()) {
  batch_.reserve(model_.max_step_tokens, model_.cache_pages);
}

EngineStats StepRunner::stats() const {
  EngineStats stats = counters_;
  stats.running_requests = cache_.slots.capacity() - cache_.slots.free_count();
  stats.waiting_requests = static_cast<int>(queue_.size()) - stats.running_requests;
  stats.total_pages = cache_.pages.capacity();
  stats.used_pages = stats.total_pages - cache_.pages.available_count();
  stats.evictable_pages = cache_.pages.idle_count();
  return stats;
}

void StepRunner::add(RequestId id, std::unique_ptr<Generation> generation) {
  const auto sequence_id = static_cast<SequenceId>(id);
  const Request& request = generation->request();
  queue_.push_back({.id = sequence_id,
                    .tokens = &generation->tokens(),
                    .cache_salt = std::hash<std::string>()(request.cache_salt),
                    .may_reuse_pages = !request.prompt_logprobs,
                    .likely_forks = generation->likely_forks()});
  generations_.emplace(sequence_id, std::move(generation));
}

void StepRunner::cancel(RequestId id) {
  const auto found = generations_.find(static_cast<SequenceId>(id));
  if (found == generations_.end()) return;
  found->second->abort(FinishReason::kCancelled);
  remove(found->first);
}

void StepRunner::abort_all(FinishReason reason, const std::string& error) {
  for (const auto& [id, generation] : generations_) generation->abort(reason, error);
  generations_.clear();
  queue_.clear();
}

void StepRunner::step() {
  const StepPlan plan =
      plan_step(queue_, cache_, {.max_tokens = model_.max_step_tokens}, plan_storage_);
  OCTAVO_CHECK(!plan.token_counts.empty());
  start_step(plan, queue_, cache_);
  note_admissions(plan);
  fill_batch(plan);
  model_.model.forward(*model_.backend, batch_, model_.scratch);
  sample_wanted_rows();
  finish_step(plan, queue_, cache_);

  for (size_t i = plan.token_counts.size(); i-- > 0;) {
    if (generation_of(queue_[i]).finish_reason()) remove(queue_[i].id);
  }
  ++counters_.steps;
  counters_.shared_steps += plan.token_counts.size() > 1 ? 1 : 0;
  counters_.preemptions += plan.preempted_count;
}

Generation& StepRunner::generation_of(const Sequence& sequence) const {
  return *generations_.at(sequence.id);
}

void StepRunner::note_admissions(const StepPlan& plan) {
  for (size_t i = 0; i < plan.token_counts.size(); ++i) {
    Generation& generation = generation_of(queue_[i]);
    if (generation.record().first_scheduled) continue;
    generation.start(queue_[i].reused_tokens);
    counters_.prefix_cache_queries += queue_[i].known_tokens();
    counters_.prefix_cache_hits += queue_[i].reused_tokens;
  }
}

void StepRunner::fill_batch(const StepPlan& plan) {
  batch_.clear();
  for (size_t i = 0; i < plan.token_counts.size(); ++i) {
    const Sequence& sequence = queue_[i];
    batch_.add_span(
        std::span(*sequence.tokens).subspan(sequence.computed_tokens, plan.token_counts[i]),
        sequence.computed_tokens, sequence.pages, *sequence.slot);
    Span& span = batch_.spans.back();
    span.source_slot = sequence.restored_from.value_or(span.state_slot);
    for (const auto [tokens, slot] : sequence.snapshots) {
      batch_.snapshot_slots[span.first_row + tokens - 1 - span.first_position] = slot;
    }
  }
}

void StepRunner::sample_wanted_rows() {
  for (size_t i = 0; i < batch_.spans.size(); ++i) {
    const Span& span = batch_.spans[i];
    Generation& generation = generation_of(queue_[i]);
    for (int row = span.first_row; row < span.first_row + span.token_count; ++row) {
      const std::optional<SampleRow> sample_row = generation.sample_row(batch_.positions[row]);
      if (!sample_row) continue;
      rows_[collected_] = row;
      wanted_[collected_] = {&generation, batch_.positions[row]};
      sample_rows_[collected_] = *sample_row;
      if (++collected_ == kMaxLogitRows) sample_collected();
    }
  }
  if (collected_ > 0) sample_collected();
}

void StepRunner::sample_collected() {
  const size_t count = std::exchange(collected_, 0);
  model_.model.compute_logits(*model_.backend, std::span(rows_).first(count), model_.scratch);
  model_.backend->sample(*model_.scratch.logits, std::span(sample_rows_).first(count),
                         std::span(results_).first(count));
  for (size_t i = 0; i < count; ++i)
    wanted_[i].generation->accept(wanted_[i].position, results_[i]);
}

void StepRunner::remove(SequenceId id) {
  const bool failed = generations_.at(id)->finish_reason() == FinishReason::kError;
  remove_sequence(id, queue_, cache_, failed ? Pages::kForget : Pages::kKeep);
  generations_.erase(id);
}

}  // namespace octavo
