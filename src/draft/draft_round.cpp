#include "draft/draft_round.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace octavo {
namespace {

// Logprobs leave a request's biases out, so with those they say nothing about the choice.
float uncertainty_of(const SampleResult& result, const SamplingParams& params) {
  constexpr float kEvenOdds = 0.5F;
  return params.logit_bias.empty() ? 1 - std::exp(result.chosen.logprob) : kEvenOdds;
}

// That the first `count` drafts are all right.
double chance_of(const DraftJob& job, int count) {
  double chance = 1;
  for (const float uncertainty : std::span(job.uncertainties).first(count)) {
    chance *= std::max(0.0, 1 - job.misses_per_uncertainty * uncertainty);
  }
  return chance;
}

}  // namespace

void DraftRound::start(std::span<DraftJob> jobs) {
  depth_ = 0;
  jobs_.clear();
  for (DraftJob& job : jobs) {
    if (!job.by_model) continue;
    if (jobs_.size() == kMaxLogitRows) job.draft_count = 0;
    if (job.draft_count > 0) jobs_.push_back(&job);
  }
}

void DraftRound::fill_batch(int position_offset, Batch& batch) const {
  batch.clear();
  for (const DraftJob* job : jobs_) {
    const Sequence& sequence = *job->sequence;
    batch.add_span(std::span(job->drafts).subspan(depth_ - 1, 1),
                   sequence.computed_tokens + depth_ + position_offset, sequence.pages,
                   *sequence.slot);
  }
}

std::span<const int32_t> DraftRound::draw(Backend& backend, Activations& logits) {
  const size_t count = jobs_.size();
  for (size_t i = 0; i < count; ++i) {
    const DraftJob& job = *jobs_[i];
    std::vector<TokenId>& history = histories_[i] = *job.sequence->tokens;
    history.insert(history.end(), job.drafts.begin(), job.drafts.begin() + depth_);
    rows_[i] = {.params = job.sampling,
                .history = history,
                .prompt_tokens = job.prompt_tokens,
                .top_logprobs = 0};
  }
  backend.sample(logits, std::span(rows_).first(count), std::span(results_).first(count));

  going_on_.clear();
  const int place = depth_++;
  keep_if([&](DraftJob& job, size_t i) {
    const SampleResult& result = results_[i];
    job.drafts[place] = result.chosen.token;
    if (!result.finite || result.chosen.token == kNoTokenLeft) job.draft_count = place;
    job.uncertainties[place] = uncertainty_of(result, *rows_[i].params);
    if (job.draft_count <= depth_ || chance_of(job, depth_) < job.least_chance) return false;
    going_on_.push_back(static_cast<int32_t>(i));
    return true;
  });
  return going_on_;
}

std::span<const int32_t> first_rows(size_t count) {
  static constexpr auto kRows = [] {
    std::array<int32_t, kMaxLogitRows> rows{};
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
  }();
  return std::span(kRows).first(count);
}

}  // namespace octavo
