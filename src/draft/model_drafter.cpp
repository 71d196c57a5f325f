// The draft model's cache has the same pages as the model's, so prefix hits and preemption apply to
// it as they are. It fills them only when a sequence drafts, so it costs nothing while none does.
#include <algorithm>

#include "draft/draft_round.h"

namespace octavo {
namespace {

// Reading this many tokens costs the draft model about what one drafted token saves.
constexpr int kBacklogPerToken = 24;

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(const EngineOptions& options, const ModelPlan& plan)
      : draft_(load_model(options_for_draft(options, plan), *plan.draft)),
        cost_(
            static_cast<double>(plan.draft->report.active_parameters) /
            static_cast<double>(plan.report.active_parameters * size_of(plan.report.weight_dtype))),
        filled_(plan.cache_pages) {
    batch_.reserve(draft_.max_step_tokens, draft_.cache_pages);
  }

  double cost() const override { return cost_; }

  // A long prompt is worth reading only for an answer that has proved long, and may go on.
  bool can_draft(const DraftJob& job) const override {
    const int backlog = job.sequence->computed_tokens - filled_tokens(*job.sequence);
    const int answer = std::min(job.output_tokens, job.tokens_left);
    return backlog <= kBacklogPerToken * answer;
  }

  void propose(std::span<DraftJob> jobs) override {
    round_.start(jobs);
    catch_up();
    if (batch_.rows() > 0) draft_.model.forward(*draft_.backend, batch_, draft_.scratch);
    for (std::span<const int32_t> rows = last_rows_; !rows.empty();) {
      draft_.model.compute_logits(*draft_.backend, rows, draft_.scratch);
      rows = first_rows(round_.draw(*draft_.backend, *draft_.scratch.logits).size());
      if (rows.empty()) break;
      round_.fill_batch(/*position_offset=*/0, batch_);
      draft_.model.forward(*draft_.backend, batch_, draft_.scratch);
    }
  }

  void follow(std::span<const DraftJob> jobs) override {
    for (const DraftJob& job : jobs) {
      const int before = job.sequence->computed_tokens;
      const int after = before + job.token_count + job.accepted;
      // The draft model has read all of its guesses but the last.
      const int read = before + std::min(job.draft_count, job.accepted + 1);
      for (int index = before / kPageTokens; index * kPageTokens < after; ++index) {
        const int within = std::clamp(read - index * kPageTokens, 0, kPageTokens);
        int& filled = filled_[static_cast<size_t>(job.sequence->pages[index])];
        filled = job.draft_count > 0 ? within : std::min(filled, within);
      }
    }
  }

 private:
  int filled_tokens(const Sequence& sequence) const {
    int tokens = 0;
    for (size_t index = 0; tokens < sequence.computed_tokens; ++index) {
      const int filled = filled_[static_cast<size_t>(sequence.pages[index])];
      tokens += filled;
      if (filled < kPageTokens) break;
    }
    return std::min(tokens, sequence.computed_tokens);
  }

  // One batch of what the draft model has not read. A job that needs more waits for a later step.
  void catch_up() {
    batch_.clear();
    last_rows_.clear();
    round_.keep_if([&](const DraftJob& job, size_t /*index*/) {
      const Sequence& sequence = *job.sequence;
      const int first = filled_tokens(sequence);
      const int end =
          std::min(sequence.known_tokens(), first + draft_.max_step_tokens - batch_.rows());
      if (end == first) return false;
      batch_.add_span(std::span(*sequence.tokens).subspan(first, end - first), first,
                      sequence.pages, *sequence.slot);
      for (int index = first / kPageTokens; index * kPageTokens < end; ++index) {
        filled_[static_cast<size_t>(sequence.pages[index])] =
            std::min(end - index * kPageTokens, kPageTokens);
      }
      if (end < sequence.known_tokens()) return false;
      last_rows_.push_back(batch_.rows() - 1);
      return true;
    });
  }

  LoadedModel draft_;
  double cost_;
  // For each page, how many of its first tokens the draft model's cache holds.
  std::vector<int> filled_;
  DraftRound round_;
  Batch batch_;
  std::vector<int32_t> last_rows_;
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(const EngineOptions& options, const ModelPlan& plan) {
  return std::make_unique<ModelDrafter>(options, plan);
}

}  // namespace octavo
