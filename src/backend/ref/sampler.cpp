#include "backend/ref/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/random.h"
#include "ops/sample_adjustments.h"

namespace octavo::ref {
namespace {

// Temperature, min_p, top_k and top_p in turn. A filter keeps every token that ties with one that
// it keeps. The draw then walks the tokens in the order of their ids.
TokenId choose(Row logits, const SampleRow& row) {
  const SamplingParams& params = *row.params;
  std::vector<int32_t> counts(logits.size());
  adjust_logits(row, logits, counts);
  const std::vector<int> order = ranking(logits);
  if (std::isinf(logits[order.front()])) return kNoTokenLeft;
  if (params.temperature < kGreedyTemperature) return order.front();

  std::vector<double> weights(logits.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    weights[i] = std::exp((double{logits[i]} - logits[order.front()]) / params.temperature);
  }
  const auto total = [&] { return std::accumulate(weights.begin(), weights.end(), 0.0); };
  const auto drop_below = [&](double floor) {
    std::ranges::replace_if(weights, [&](double weight) { return weight < floor; }, 0.0);
  };

  drop_below(params.min_p);
  if (params.top_k > 0)
    drop_below(weights[order[std::min<size_t>(params.top_k, order.size()) - 1]]);
  double missing = params.top_p * total();
  for (const int token : order) {
    missing -= weights[token];
    if (missing > 0) continue;
    drop_below(weights[token]);
    break;
  }

  double left = random_fraction(params.seed, row.history.size()) * total();
  for (size_t token = 0; token < weights.size(); ++token) {
    left -= weights[token];
    if (left < 0) return static_cast<TokenId>(token);
  }
  return order.front();
}

}  // namespace

SampleResult sample(Row logits, const SampleRow& row) {
  if (!all_finite(logits)) return {.finite = false};
  apply_mask(row.grammar_mask, logits);
  const TokenId token = row.given_token ? *row.given_token : choose(logits, row);
  SampleResult result = {.chosen = {.token = token}};
  if (!row.top_logprobs || token == kNoTokenLeft) return result;

  const std::vector<int> order = ranking(logits);
  const double largest = logits[order.front()];
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  const auto logprob = [&](int id) {
    return static_cast<float>(logits[id] - largest - std::log(sum));
  };

  const auto likelier = std::ranges::count_if(logits, [&](float x) { return x > logits[token]; });
  result.chosen = {token, logprob(token), static_cast<int>(likelier) + 1};
  const auto possible = std::ranges::count_if(logits, [](float x) { return std::isfinite(x); });
  result.top_count = std::min(*row.top_logprobs, static_cast<int>(possible));
  for (int i = 0; i < result.top_count; ++i) result.top[i] = {order[i], logprob(order[i]), i + 1};
  return result;
}

}  // namespace octavo::ref
