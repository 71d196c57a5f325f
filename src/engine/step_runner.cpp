#include "engine/step_runner.h"

#include <utility>

#include "engine/image_rows.h"
#include "profile/first_costs.h"

namespace octavo {

StepRunner::StepRunner(const EngineOptions& options, const ModelPlan& plan, CacheState cache)
    : model_(load_model(options, plan)),
      costs_(first_step_costs(plan, options.tensor_parallel_size)),
      only_sampling_waits_(plan.report.gpu.has_value()),
      vector_width_(plan.report.architecture.head.empty() ? plan.report.architecture.hidden_size
                                                          : 0),
      cache_(std::move(cache)),
      plan_storage_(2 * cache_.slots.capacity()) {
  if (plan.speculation.max_drafts > 0) speculator_.emplace(options, plan, model_, costs_);
  jobs_.reserve(cache_.slots.capacity());
  batch_.reserve(model_.max_step_tokens, model_.cache_pages);
}

EngineStats StepRunner::stats() const {
  EngineStats stats = counters_;
  stats.running_requests = cache_.slots.capacity() - cache_.slots.free_count();
  stats.waiting_requests = static_cast<int>(queue_.size()) - stats.running_requests;
  const auto free_share = [](const PagePool& pool) {
    return static_cast<double>(pool.available_count()) / pool.capacity();
  };
  // Of two caches, the fuller decides what can run.
  const bool windows_decide =
      cache_.windows && free_share(cache_.windows->pages()) < free_share(cache_.pages);
  const PagePool& pool = windows_decide ? cache_.windows->pages() : cache_.pages;
  stats.total_pages = pool.capacity();
  stats.used_pages = stats.total_pages - pool.available_count();
  stats.evictable_pages = pool.idle_count();
  return stats;
}

void StepRunner::add(RequestId id, RequestId group, std::unique_ptr<Generation>& generation) {
  const auto sequence_id = static_cast<SequenceId>(id);
  const Request& request = generation->request();
  queue_.push_back({.id = sequence_id,
                    .tenant = request.tenant,
                    .group = static_cast<SequenceId>(group),
                    .tokens = &generation->tokens(),
                    .cache_salt = salts_.of(request.tenant, request.adapter, request.cache_salt),
                    .marks = marks_of(request.images),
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

StepPlan StepRunner::plan_next_step() {
  if (!rows_ahead_.empty()) {
    const std::span counts = std::span(plan_storage_).first(rows_ahead_.size());
    std::ranges::fill(counts, 1);
    return {.token_counts = counts};
  }
  counters_.preemptions += share_out(queue_, cache_);
  return plan_step(queue_, cache_, {.max_tokens = model_.max_step_tokens, .costs = &costs_},
                   plan_storage_);
}

void StepRunner::step() {
  const bool is_begun = !rows_ahead_.empty();
  const StepPlan plan = plan_next_step();
  OCTAVO_CHECK(!plan.token_counts.empty());
  start_step(plan, queue_, cache_);
  list_jobs(plan);
  if (speculator_) speculator_->add_drafts(jobs_, cache_);
  fill_batch();
  const auto start = std::chrono::steady_clock::now();
  if (!is_begun) model_.model.forward(*model_.backend, batch_, model_.scratch);
  const int logit_rows = vector_width_ > 0 ? give_vectors() : sample_wanted_rows();
  if (!is_begun) learn_costs(logit_rows, std::chrono::steady_clock::now() - start);
  if (speculator_) speculator_->follow(jobs_);
  count_drafts(plan);
  finish_step(plan, queue_, cache_);

  for (size_t i = plan.token_counts.size(); i-- > 0;) {
    const Generation& generation = generation_of(queue_[i]);
    if (!generation.finish_reason()) continue;
    if (speculator_) speculator_->keep_answer(queue_[i], generation.record().prompt_tokens);
    remove(queue_[i].id);
  }
  ++counters_.steps;
  counters_.steps_run_ahead += is_begun ? 1 : 0;
  counters_.shared_steps += jobs_.size() > 1 ? 1 : 0;
  counters_.preemptions += plan.preempted_count;
}

Generation& StepRunner::generation_of(const Sequence& sequence) const {
  return *generations_.at(sequence.id);
}

void StepRunner::list_jobs(const StepPlan& plan) {
  jobs_.clear();
  for (size_t i = 0; i < plan.token_counts.size(); ++i) {
    if (plan.token_counts[i] == 0) continue;
    Generation& generation = generation_of(queue_[i]);
    jobs_.push_back({.sequence = &queue_[i],
                     .sampling = &generation.request().sampling,
                     .prompt_tokens = generation.record().prompt_tokens,
                     .output_tokens = generation.record().output_tokens,
                     .tokens_left = generation.tokens_left(),
                     .token_count = plan.token_counts[i]});
    if (generation.record().first_scheduled) continue;
    generation.start(queue_[i].reused_tokens);
    counters_.prefix_cache_queries += queue_[i].known_tokens();
    counters_.prefix_cache_hits += queue_[i].reused_tokens;
  }
}

void StepRunner::fill_batch() {
  batch_.clear();
  for (const DraftJob& job : jobs_) {
    const Sequence& sequence = *job.sequence;
    batch_.add_part(*sequence.tokens, sequence.computed_tokens, job.token_count, sequence.pages,
                    *sequence.slot, std::span(job.drafts).first(job.draft_count));
    if (cache_.windows) batch_.set_window_pages(sequence.window.pages);
    const Request& request = generation_of(sequence).request();
    add_image_rows(request.images, batch_);
    Span& span = batch_.spans.back();
    span.adapter = request.adapter;
    span.source_slot = sequence.restored_from.value_or(span.state_slot);
    span.accepted_drafts = sequence.accepted_drafts;
    for (const auto [tokens, slot] : sequence.snapshots) {
      batch_.snapshot_slots[span.first_row + tokens - 1 - span.first_position] = slot;
    }
  }
}

// Only if the scheduler has nothing to decide: all sequences decode, none waits, and none needs a
// page or a snapshot. Drafts follow from the token, so they need it on the host.
bool StepRunner::can_run_ahead() const {
  if (speculator_ || !model_.backend->runs_ahead() || model_.model.reads_tokens_on_host() ||
      wanted_count_ != std::ssize(queue_) || jobs_.size() != queue_.size()) {
    return false;
  }
  for (int i = 0; i < wanted_count_; ++i) {
    const Sequence& sequence = queue_[i];
    const int position = sequence.known_tokens();
    const bool draws = batch_.span_of_row[wanted_[i].row] == i && !sample_rows_[i].given_token;
    if (!draws || jobs_[i].tokens_left <= 1 || (position + 1) % kPageTokens <= 1 ||
        position == cache_.long_after) {
      return false;
    }
  }
  return true;
}

// A sequence that ends with the token in flight leaves behind only what nobody reads: a row of a
// page that is not full, and the state in its own slot.
void StepRunner::run_ahead() {
  batch_ahead_.clear();
  for (const Sequence& sequence : queue_) {
    rows_ahead_.push_back({sequence.id, batch_ahead_.rows()});
    batch_ahead_.add_span({&kTokenInFlight, 1}, sequence.known_tokens(), sequence.pages,
                          *sequence.slot);
    if (cache_.windows) batch_ahead_.set_window_pages(sequence.window.pages);
    add_image_rows(generation_of(sequence).request().images, batch_ahead_);
  }
  model_.model.forward(*model_.backend, batch_ahead_, model_.scratch);
}

void StepRunner::learn_costs(int logit_rows, std::chrono::duration<double> time) {
  // A smaller model's time goes to overheads, which the costs leave out.
  constexpr double kLeastWeightBytes = 32 << 20;
  const bool was_idle = std::exchange(device_is_idle_, logit_rows > 0 || !only_sampling_waits_);
  if (!was_idle || !device_is_idle_ || costs_.weight_bytes < kLeastWeightBytes) return;
  StepWork work = {.logit_rows = logit_rows};
  for (const Span& span : batch_.spans) work.add(span.first_position, span.token_count, 0);
  costs_.learn(work, time.count());
}

int StepRunner::give_vectors() {
  std::vector<float> vector(vector_width_);
  for (size_t i = 0; i < jobs_.size(); ++i) {
    const Span& span = batch_.spans[i];
    if (span.first_position + span.token_count < span.sequence_tokens) continue;
    const int32_t last_row = span.first_row + span.token_count - 1;
    model_.model.compute_logits(*model_.backend, {&last_row, 1}, model_.scratch);
    model_.backend->read(model_.model.head_inputs(model_.scratch), vector);
    generation_of(*jobs_[i].sequence).accept_vector(vector);
  }
  return 0;
}

int StepRunner::sample_wanted_rows() {
  int logit_rows = 0;
  static_assert(kMaxDrafts < kMaxLogitRows);
  for (size_t i = 0; i < jobs_.size(); ++i) {
    const DraftJob& job = jobs_[i];
    const int first_row = batch_.spans[i].first_row;
    for (int row = first_row; row < first_row + job.token_count; ++row) {
      if (row_count_ + 1 + job.draft_count > kMaxLogitRows) sample_collected();
      if (!want(generation_of(*job.sequence), row, row_count_)) continue;
      // Only a job of one token has drafts.
      for (int ahead = 0; ahead <= job.draft_count; ++ahead) rows_[row_count_++] = row + ahead;
      logit_rows += 1 + job.draft_count;
    }
  }
  // Sequences that have ended since then left gaps in a pass that ran ahead.
  for (int i = 0; i < row_count_ && !rows_ahead_.empty(); ++i) rows_[i] = rows_ahead_[rows_[i]].row;
  rows_ahead_.clear();
  if (row_count_ > 0) sample_collected();
  return logit_rows;
}

bool StepRunner::want(Generation& generation, int row, int logits_row) {
  std::optional<SampleRow> sample_row = generation.sample_row(batch_.positions[row]);
  if (!sample_row) return false;
  if (learned_tokens() > sample_row->top_logprobs.value_or(0))
    sample_row->top_logprobs = learned_tokens();
  wanted_[wanted_count_] = {&generation, row};
  sample_rows_[wanted_count_] = *sample_row;
  sample_rows_[wanted_count_++].logits_row = logits_row;
  return true;
}

// A draft's row is sampled only once the draft has turned out right, and then just as if it had a
// step of its own. So penalties and grammars have nothing to take back.
void StepRunner::sample_collected() {
  const std::span rows = std::span(rows_).first(std::exchange(row_count_, 0));
  model_.model.compute_logits(*model_.backend, rows, model_.scratch);
  const bool goes_on = can_run_ahead();
  while (const size_t count = std::exchange(wanted_count_, 0)) {
    const std::span wanted_rows = std::span(sample_rows_).first(count);
    const std::span results = std::span(results_).first(count);
    if (goes_on) {
      model_.backend->sample_and_run_ahead(*model_.scratch.logits, wanted_rows, results,
                                           [this] { run_ahead(); });
    } else {
      model_.backend->sample(*model_.scratch.logits, wanted_rows, results);
    }
    for (size_t i = 0; i < count; ++i) {
      const Wanted wanted = wanted_[i];
      learn_from(wanted.row, results_[i]);
      wanted.generation->accept(batch_.positions[wanted.row], results_[i]);
      if (!next_draft_is_right(wanted)) continue;
      ++jobs_[batch_.span_of_row[wanted.row]].accepted;
      want(*wanted.generation, wanted.row + 1, *sample_rows_[i].logits_row + 1);
    }
  }
  if (learned_tokens() > 0) learn_from_wrong_drafts(rows);
}

void StepRunner::learn_from(int row, const SampleResult& result) {
  if (learned_tokens() == 0) return;
  speculator_->learn(*jobs_[batch_.span_of_row[row]].sequence, batch_, row, result);
}

// Their logits are there already, and say what follows tokens that the answer has not had.
void StepRunner::learn_from_wrong_drafts(std::span<const int32_t> rows) {
  size_t count = 0;
  for (int place = 0; place < std::ssize(rows); ++place) {
    const int span = batch_.span_of_row[rows[place]];
    if (rows[place] <= batch_.spans[span].first_row + jobs_[span].accepted) continue;
    sample_rows_[count++] = {
        .given_token = 0, .top_logprobs = learned_tokens(), .logits_row = place};
  }
  if (count == 0) return;
  model_.backend->sample(*model_.scratch.logits, std::span(sample_rows_).first(count),
                         std::span(results_).first(count));
  for (size_t i = 0; i < count; ++i) learn_from(rows[*sample_rows_[i].logits_row], results_[i]);
}

bool StepRunner::next_draft_is_right(const Wanted& wanted) const {
  const DraftJob& job = jobs_[batch_.span_of_row[wanted.row]];
  const std::vector<TokenId>& tokens = wanted.generation->tokens();
  return job.accepted < job.draft_count && std::ssize(tokens) == batch_.positions[wanted.row] + 2 &&
         tokens.back() == job.drafts[job.accepted];
}

void StepRunner::count_drafts(const StepPlan& plan) {
  auto next_job = jobs_.begin();
  for (size_t i = 0; i < plan.token_counts.size(); ++i) {
    if (plan.token_counts[i] == 0) continue;
    const DraftJob& job = *next_job++;
    job.sequence->accepted_drafts = job.accepted;
    plan_storage_[i] += job.accepted;
    counters_.drafts += job.draft_count > 0 ? 1 : 0;
    counters_.draft_tokens += job.draft_count;
    counters_.accepted_tokens += job.accepted;
  }
}

void StepRunner::remove(SequenceId id) {
  const bool failed = generations_.at(id)->finish_reason() == FinishReason::kError;
  remove_sequence(id, queue_, cache_, failed ? Pages::kForget : Pages::kKeep);
  generations_.erase(id);
  std::erase_if(rows_ahead_, [&](const RowAhead& ahead) { return ahead.id == id; });
}

}  // namespace octavo
