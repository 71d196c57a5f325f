// Perplexity, KL divergence and top-1 agreement, from logits that come a few rows at a time.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "eval/windows.h"

namespace octavo {

// What is scored: a model that predicts each next token of a window.
class Predictor {
 public:
  virtual ~Predictor() = default;

  // For messages.
  virtual std::string name() const = 0;
  virtual int vocab_size() const = 0;
  // Windows come first to last. `tokens` lasts until the next one.
  virtual void start_window(std::span<const TokenId> tokens) = 0;
  // Fills whole rows of logits, at most kMaxLogitRows, for the window's next positions. The last
  // position predicts nothing, and is not asked for.
  virtual void next_logits(std::span<float> logits) = 0;
};

// KL(baseline || model) in nats, over the scored tokens.
struct Divergence {
  double kl = 0;
  double kl_standard_error = 0;
  double kl_p99 = 0;
  // The share of tokens for which both rank the same token first.
  double top1 = 0;
  std::vector<float> token_kls;
};

// Standard errors take the tokens as independent.
struct Score {
  double perplexity = 0;
  double perplexity_standard_error = 0;
  std::optional<Divergence> divergence;
  // What it expects at each position.
  std::vector<TokenId> best_tokens;
};

struct Scores {
  // All but the first of each window.
  int64_t tokens = 0;
  std::optional<Score> baseline;
  std::vector<Score> models;
};

// Runs the baseline, which may be null, once for all `models`, and shows progress on stderr. The
// result does not depend on `threads`. Throws an InputError if a logit is not finite, if the
// numbers of logits differ, or if a token has no logit.
Scores score(const Windows& windows, Predictor* baseline, std::span<Predictor* const> models,
             int threads);

}  // namespace octavo
