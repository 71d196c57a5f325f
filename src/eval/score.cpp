#include "eval/score.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backend/cpu/kernels/vector_kernels.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/thread_pool.h"
#include "model/model.h"

namespace octavo {
namespace {

// What one model made of one position.
struct TokenScore {
  bool finite = true;
  size_t best_token = 0;
  float largest_logit = 0;
  // Of exp(logit - largest_logit).
  double weight_sum = 0;
  double loss = 0;
  double kl = 0;
};

struct Estimate {
  double mean = 0;
  double standard_error = 0;
};

Estimate estimate(const std::vector<float>& values) {
  const auto count = static_cast<double>(values.size());
  double sum = 0;
  for (const double value : values) sum += value;
  const double mean = sum / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, count > 1 ? std::sqrt(squares / (count - 1) / count) : 0};
}

// The least value that is at or above 99% of them.
double percentile_99(std::vector<float> values) {
  const auto at = values.begin() + (99 * std::ssize(values) + 99) / 100 - 1;
  std::ranges::nth_element(values, at);
  return *at;
}

// One model's latest rows of logits, and its record so far.
struct Sheet {
  explicit Sheet(Predictor& scored)
      : predictor(scored), width(scored.vocab_size()), logits(kMaxLogitRows * width) {}

  std::span<float> row(int index) { return std::span(logits).subspan(index * width, width); }

  Score summary() const {
    const Estimate loss = estimate(losses);
    Score result = {.perplexity = std::exp(loss.mean),
                    .perplexity_standard_error = std::exp(loss.mean) * loss.standard_error,
                    .best_tokens = best_tokens};
    if (kls.empty()) return result;
    const Estimate kl = estimate(kls);
    result.divergence = {.kl = kl.mean,
                         .kl_standard_error = kl.standard_error,
                         .kl_p99 = percentile_99(kls),
                         .top1 = static_cast<double>(agreements) / static_cast<double>(kls.size()),
                         .token_kls = kls};
    return result;
  }

  Predictor& predictor;
  size_t width;
  std::vector<float> logits;
  std::array<TokenScore, kMaxLogitRows> latest{};
  std::vector<float> losses;
  std::vector<float> kls;
  std::vector<TokenId> best_tokens;
  int64_t agreements = 0;
};

class Scorer {
 public:
  Scorer(Predictor* baseline, std::span<Predictor* const> models, int threads)
      : has_baseline_(baseline != nullptr), pool_(threads) {
    if (has_baseline_) sheets_.emplace_back(*baseline);
    for (Predictor* model : models) sheets_.emplace_back(*model);
    weights_.resize(2 * sheets_.front().width * threads);
  }

  void check_vocabularies(TokenId largest_token) const {
    const Sheet& first = sheets_.front();
    for (const Sheet& sheet : sheets_) {
      if (sheet.width == first.width) continue;
      throw_input_error(
          "{} has a vocabulary of {} tokens, and {} one of {}. They must be the same.",
          first.predictor.name(), first.width, sheet.predictor.name(), sheet.width);
    }
    if (largest_token < first.predictor.vocab_size()) return;
    throw_input_error(
        "The text has the token {}, but {} has a vocabulary of {}. Check that the tokenizer is the "
        "model's own.",
        largest_token, first.predictor.name(), first.width);
  }

  void start_window(std::span<const TokenId> tokens) {
    for (Sheet& sheet : sheets_) sheet.predictor.start_window(tokens);
  }

  void score_next(std::span<const TokenId> targets) {
    const auto rows = static_cast<int>(targets.size());
    for (Sheet& sheet : sheets_) {
      sheet.predictor.next_logits(std::span(sheet.logits).first(rows * sheet.width));
    }
    pool_.for_each(rows, [&](int row, int thread) { score_row(row, targets[row], thread); });
    for (Sheet& sheet : sheets_) {
      for (int row = 0; row < rows; ++row) record(sheet, row);
    }
  }

  Scores summary() const {
    Scores scores = {.tokens = std::ssize(sheets_.front().losses)};
    if (has_baseline_) scores.baseline = sheets_.front().summary();
    for (const Sheet& sheet : std::span(sheets_).subspan(has_baseline_ ? 1 : 0)) {
      scores.models.push_back(sheet.summary());
    }
    return scores;
  }

 private:
  bool is_compared(const Sheet& sheet) const { return has_baseline_ && &sheet != sheets_.data(); }

  void score_row(int row, TokenId target, int thread) {
    Sheet& first = sheets_.front();
    float* first_weights = &weights_[2 * first.width * thread];
    for (Sheet& sheet : sheets_) {
      float* weights = &sheet == &first ? first_weights : first_weights + first.width;
      sheet.latest[row] = score_token(sheet.row(row), target, weights);
      if (is_compared(sheet)) sheet.latest[row].kl = divergence(first, first_weights, sheet, row);
    }
  }

  TokenScore score_token(std::span<const float> logits, TokenId target, float* weights) const {
    if (!vectors_.all_finite(logits)) return {.finite = false};
    const float largest = vectors_.max(logits);
    const float just_below = std::nextafter(largest, -std::numeric_limits<float>::infinity());
    const double weight_sum = vectors_.exp_sum(logits, largest, 1, weights);
    return {.best_token = vectors_.find_above(logits, 0, just_below),
            .largest_logit = largest,
            .weight_sum = weight_sum,
            .loss = std::log(weight_sum) + largest - logits[target]};
  }

  // Overwrites the model's logits with their distance from the baseline's. Summing distances and
  // not logits keeps a small KL from drowning in rounding.
  double divergence(Sheet& baseline, const float* baseline_weights, Sheet& model, int row) const {
    const TokenScore& p = baseline.latest[row];
    const TokenScore& q = model.latest[row];
    const std::span<const float> wanted = baseline.row(row);
    const std::span<float> gaps = model.row(row);
    const float shift = p.largest_logit - q.largest_logit;
    for (size_t i = 0; i < gaps.size(); ++i) gaps[i] = wanted[i] - gaps[i] - shift;
    const double mean_gap = vectors_.dot(gaps, baseline_weights) / p.weight_sum;
    return std::max(0.0, mean_gap + std::log(q.weight_sum / p.weight_sum));
  }

  void record(Sheet& sheet, int row) const {
    const TokenScore& token = sheet.latest[row];
    if (!token.finite) {
      throw_input_error(
          "{} gives logits that are not finite. Its weights or scales may be damaged: download or "
          "export it again.",
          sheet.predictor.name());
    }
    sheet.losses.push_back(static_cast<float>(token.loss));
    sheet.best_tokens.push_back(static_cast<TokenId>(token.best_token));
    if (!is_compared(sheet)) return;
    sheet.kls.push_back(static_cast<float>(token.kl));
    sheet.agreements += token.best_token == sheets_.front().latest[row].best_token ? 1 : 0;
  }

  const cpu::VectorKernels& vectors_ = cpu::vector_kernels(selected_isa());
  bool has_baseline_;
  ThreadPool pool_;
  // The baseline's comes first.
  std::vector<Sheet> sheets_;
  // For each thread, exp(logit - largest logit) of the first sheet, then of the current one.
  std::vector<float> weights_;
};

}  // namespace

Scores score(const Windows& windows, Predictor* baseline, std::span<Predictor* const> models,
             int threads) {
  OCTAVO_CHECK(windows.count() > 0 && (baseline != nullptr || !models.empty()));
  Scorer scorer(baseline, models, threads);
  scorer.check_vocabularies(std::ranges::max(windows.tokens));

  const uint64_t total = windows.tokens.size() - windows.count();
  Progress progress("Scoring", total, "tokens");
  uint64_t done = 0;
  for (int index = 0; index < windows.count(); ++index) {
    scorer.start_window(windows.at(index));
    for (auto targets = windows.at(index).subspan(1); !targets.empty();) {
      const size_t rows = std::min<size_t>(kMaxLogitRows, targets.size());
      scorer.score_next(targets.first(rows));
      targets = targets.subspan(rows);
      progress.update(done += rows);
    }
  }
  return scorer.summary();
}

}  // namespace octavo
