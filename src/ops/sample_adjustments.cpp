#include "ops/sample_adjustments.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

namespace octavo {
namespace {

constexpr float kImpossible = -std::numeric_limits<float>::infinity();

template <class Visit>
void for_each_distinct(std::span<const TokenId> tokens, std::span<int32_t> counts, Visit visit) {
  for (const TokenId token : tokens) ++counts[token];
  for (const TokenId token : tokens) {
    if (counts[token] > 0) visit(token, std::exchange(counts[token], 0));
  }
}

}  // namespace

void apply_mask(std::span<const uint32_t> mask, std::span<float> logits) {
  constexpr size_t kWordBits = 32;
  for (size_t word = 0; word < mask.size(); ++word) {
    const std::span<float> rest = logits.subspan(word * kWordBits);
    if (mask[word] == 0 && rest.size() >= kWordBits) {
      std::fill_n(rest.begin(), kWordBits, kImpossible);
      continue;
    }
    for (uint32_t clear = ~mask[word]; clear != 0; clear &= clear - 1) {
      const size_t bit = std::countr_zero(clear);
      if (bit < rest.size()) rest[bit] = kImpossible;
    }
  }
}

void adjust_logits(const SampleRow& row, std::span<float> logits, std::span<int32_t> counts) {
  const SamplingParams& params = *row.params;
  for (const auto& [token, bias] : params.logit_bias) logits[token] += bias;

  if (const float penalty = params.repetition_penalty; penalty != 1) {
    // An extreme penalty must not make a logit infinite.
    constexpr float kLargest = 1e30F;
    for_each_distinct(row.history, counts, [&](TokenId token, int /*count*/) {
      const float logit = logits[token];
      if (logit == kImpossible) return;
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
  for (const TokenId token : row.banned) logits[token] = kImpossible;
  if (row.allowed.empty()) return;
  auto next = logits.begin();
  for (const TokenId token : row.allowed) {
    std::fill(next, logits.begin() + token, kImpossible);
    next = logits.begin() + token + 1;
  }
  std::fill(next, logits.end(), kImpossible);
}

}  // namespace octavo
