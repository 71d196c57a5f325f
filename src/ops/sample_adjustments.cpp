#include "ops/sample_adjustments.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace octavo {
namespace {

template <class Visit>
void for_each_distinct(std::span<const TokenId> tokens, std::span<int32_t> counts, Visit visit) {
  for (const TokenId token : tokens) ++counts[token];
  for (const TokenId token : tokens) {
    if (counts[token] > 0) visit(token, std::exchange(counts[token], 0));
  }
}

}  // namespace

void adjust_logits(const SampleRow& row, std::span<float> logits, std::span<int32_t> counts) {
  const SamplingParams& params = *row.params;
  for (const auto& [token, bias] : params.logit_bias) logits[token] += bias;

  if (const float penalty = params.repetition_penalty; penalty != 1) {
    // An extreme penalty must not make a logit infinite.
    constexpr float kLargest = 1e30F;
    for_each_distinct(row.history, counts, [&](TokenId token, int /*count*/) {
      const float logit = logits[token];
      logits[token] =
          std::clamp(logit > 0 ? logit / penalty : logit * penalty, -kLargest, kLargest);
    });
  }
  if (params.frequency_penalty != 0 || params.presence_penalty != 0) {
    for_each_distinct(
        row.history.subspan(row.prompt_tokens), counts, [&](TokenId token, int count) {
          logits[token] -=
              params.frequency_penalty * static_cast<float>(count) + params.presence_penalty;
        });
  }
  for (const TokenId token : row.banned) logits[token] = -std::numeric_limits<float>::infinity();
}

}  // namespace octavo
