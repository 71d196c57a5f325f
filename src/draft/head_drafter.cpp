// The draft head needs the model's output for every token, which lasts only one step. So it follows
// each step at once, at the price of one more layer.
#include <algorithm>

#include "draft/draft_round.h"

namespace octavo {
namespace {

double cost_of(const ModelReport& report) {
  const Architecture& architecture = report.architecture;
  const double head = static_cast<double>(architecture.vocab_size) * architecture.hidden_size;
  const double layers = static_cast<double>(report.active_parameters) -
                        (architecture.tie_word_embeddings ? 1 : 2) * head;
  return (head + layers / architecture.layer_count()) / (head + layers);
}

class HeadDrafter final : public Drafter {
 public:
  HeadDrafter(const ModelPlan& plan, LoadedModel& loaded)
      : model_(loaded.model),
        backend_(*loaded.backend),
        scratch_(loaded.scratch),
        width_(plan.report.architecture.hidden_size),
        cost_(cost_of(plan.report)),
        last_outputs_(width_ * plan.running_slots),
        staged_(width_ * kMaxLogitRows) {
    batch_.reserve(loaded.max_step_tokens, loaded.cache_pages);
  }

  double cost() const override { return cost_; }
  bool can_draft(const DraftJob& /*job*/) const override { return true; }

  void propose(std::span<DraftJob> jobs) override {
    round_.start(jobs);
    size_t count = 0;
    for (const DraftJob* job : round_.jobs()) {
      std::ranges::copy(last_output(*job->sequence->slot), &staged_[width_ * count++]);
    }
    backend_.write(std::span(staged_).first(width_ * count), *scratch_.outputs);
    while (count > 0) {
      model_.compute_draft_logits(backend_, first_rows(count), scratch_);
      const std::span<const int32_t> rows = round_.draw(backend_, *scratch_.logits);
      count = rows.size();
      if (count == 0) break;
      backend_.gather_rows(*scratch_.selected, rows, *scratch_.outputs);
      round_.fill_batch(/*position_offset=*/-1, batch_);
      model_.forward_draft(backend_, batch_, scratch_);
    }
  }

  void follow(std::span<const DraftJob> jobs) override {
    batch_.clear();
    rows_.clear();
    int first_row = 0;
    for (const DraftJob& job : jobs) {
      const Sequence& sequence = *job.sequence;
      const int first = sequence.computed_tokens;
      // A request that has just ended may lack the last token's successor.
      const int count =
          std::min(job.token_count + job.accepted, sequence.known_tokens() - 1 - first);
      if (count > 0) {
        batch_.add_span(std::span(*sequence.tokens).subspan(first + 1, count), first,
                        sequence.pages, *sequence.slot);
      }
      for (int i = 0; i < count; ++i) rows_.push_back(first_row + i);
      first_row += job.token_count + job.draft_count;
    }
    if (rows_.empty()) return;
    model_.keep_outputs(backend_, rows_, scratch_);
    model_.forward_draft(backend_, batch_, scratch_);
    for (const Span& span : batch_.spans) {
      const int32_t last_row = span.first_row + span.token_count - 1;
      backend_.gather_rows(*scratch_.outputs, {&last_row, 1}, *scratch_.selected);
      backend_.read(*scratch_.selected, last_output(span.state_slot));
    }
  }

 private:
  std::span<float> last_output(SlotId slot) {
    return std::span(last_outputs_).subspan(static_cast<size_t>(slot) * width_, width_);
  }

  const Model& model_;
  Backend& backend_;
  Scratch& scratch_;
  size_t width_;
  double cost_;
  // The head's output at each running sequence's last computed token.
  std::vector<float> last_outputs_;
  std::vector<float> staged_;
  DraftRound round_;
  Batch batch_;
  std::vector<int32_t> rows_;
};

}  // namespace

std::unique_ptr<Drafter> make_head_drafter(const ModelPlan& plan, LoadedModel& model) {
  return std::make_unique<HeadDrafter>(plan, model);
}

}  // namespace octavo
