#include "backend/cpu/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "backend/cpu/top_values.h"
#include "base/random.h"
#include "ops/sample_adjustments.h"

namespace octavo::cpu {
namespace {

// The tokens whose weight is at least `floor` and not zero, in the order of their ids.
std::span<int32_t> tokens_from(const VectorKernels& vectors, std::span<const float> weights,
                               float floor, std::span<int32_t> storage) {
  const float bound = std::nextafter(floor, 0.0F);
  size_t count = 0;
  for (size_t at = 0; (at = vectors.find_above(weights, at, bound)) < weights.size();) {
    // Where many pass, a short run without branches is quicker than a search for each.
    for (const size_t end = std::min(at + 32, weights.size()); at < end; ++at) {
      storage[count] = static_cast<int32_t>(at);
      count += weights[at] > bound ? 1 : 0;
    }
  }
  return storage.first(count);
}

double mass_of(std::span<const float> weights, std::span<const int32_t> tokens) {
  double mass = 0;
  for (const int32_t token : tokens) mass += weights[token];
  return mass;
}

// The weight at which the heaviest tokens first reach `mass`. A histogram of the weights' leading
// bits finds the one bucket that needs sorting. Overwrites `tokens`.
float nucleus_floor(std::span<const float> weights, std::span<int32_t> tokens, double mass) {
  constexpr int kDroppedBits = 19;
  const auto bucket_of = [&](int32_t token) {
    return std::bit_cast<uint32_t>(weights[token]) >> kDroppedBits;
  };
  std::array<double, (std::bit_cast<uint32_t>(1.0F) >> kDroppedBits) + 1> buckets{};
  for (const int32_t token : tokens) buckets[bucket_of(token)] += weights[token];

  uint32_t bucket = buckets.size() - 1;
  for (; bucket > 0 && buckets[bucket] < mass; --bucket) mass -= buckets[bucket];
  const auto others =
      std::ranges::remove_if(tokens, [&](int32_t token) { return bucket_of(token) != bucket; });
  tokens = tokens.first(tokens.size() - others.size());
  std::ranges::sort(tokens, std::greater(), [&](int32_t token) { return weights[token]; });
  for (const int32_t token : tokens) {
    mass -= weights[token];
    if (mass <= 0) return weights[token];
  }
  return tokens.empty() ? 0 : weights[tokens.back()];
}

}  // namespace

void Sampler::reserve(int vocab_size) {
  const int threads = context_.pool.threads();
  raw_logits_.reserve(threads, vocab_size);
  weights_.reserve(threads, vocab_size);
  indices_.reserve(threads, vocab_size);
  counts_.reserve(threads, vocab_size);
}

SampleResult Sampler::sample(std::span<float> logits, const SampleRow& row, int thread) const {
  const VectorKernels& vectors = context_.vectors;
  if (!vectors.all_finite(logits)) return {.finite = false};
  apply_mask(row.grammar_mask, logits);

  const std::span<float> raw = raw_logits_.row(thread).first(logits.size());
  if (row.top_logprobs) std::ranges::copy(logits, raw.begin());
  SampleResult result;
  result.chosen.token = row.given_token ? *row.given_token : choose(logits, row, thread);
  if (!row.top_logprobs || result.chosen.token == kNoTokenLeft) return result;

  const float largest = vectors.max(raw);
  const double log_sum = std::log(vectors.exp_sum(raw, largest, 1, weights_.data(thread)));
  const auto logprob = [&](TokenId token) {
    return static_cast<float>(double{raw[token]} - largest - log_sum);
  };
  result.chosen.logprob = logprob(result.chosen.token);
  result.chosen.rank = vectors.count_above(raw, raw[result.chosen.token]) + 1;
  result.top_count = std::min(*row.top_logprobs, vectors.count_above(raw, -INFINITY));
  const std::span<int32_t> top = indices_.row(thread).first(result.top_count);
  find_largest(vectors, raw, top);
  for (int i = 0; i < result.top_count; ++i) result.top[i] = {top[i], logprob(top[i]), i + 1};
  return result;
}

TokenId Sampler::choose(std::span<float> logits, const SampleRow& row, int thread) const {
  const VectorKernels& vectors = context_.vectors;
  const SamplingParams& params = *row.params;
  const std::span<int32_t> storage = indices_.row(thread);
  adjust_logits(row, logits, counts_.row(thread));
  if (params.temperature < kGreedyTemperature) {
    find_largest(vectors, logits, storage.first(1));
    return std::isinf(logits[storage.front()]) ? kNoTokenLeft : storage.front();
  }
  const float largest = vectors.max(logits);
  if (std::isinf(largest)) return kNoTokenLeft;

  // The likeliest token has the weight 1, so each filter is a floor on the weight.
  const std::span<float> weights = weights_.row(thread).first(logits.size());
  vectors.exp_sum(logits, largest, 1 / params.temperature, weights.data());
  float floor = params.min_p;
  if (params.top_k > 0 && static_cast<size_t>(params.top_k) < weights.size()) {
    find_largest(vectors, weights, storage.first(params.top_k));
    floor = std::max(floor, weights[storage[params.top_k - 1]]);
  }
  std::span<int32_t> kept = tokens_from(vectors, weights, floor, storage);
  if (params.top_p < 1) {
    floor = std::max(floor, nucleus_floor(weights, kept, params.top_p * mass_of(weights, kept)));
    kept = tokens_from(vectors, weights, floor, storage);
  }

  double left = random_fraction(params.seed, row.history.size()) * mass_of(weights, kept);
  for (const int32_t token : kept) {
    left -= weights[token];
    if (left < 0) return token;
  }
  OCTAVO_CHECK(!kept.empty());
  return kept.back();
}

}  // namespace octavo::cpu
