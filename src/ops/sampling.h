#pragma once

#include <cstdint>
#include <vector>

#include "base/token_id.h"

namespace octavo {

struct LogitBias {
  TokenId token = 0;
  float bias = 0;
};

// How a token is chosen from logits. The defaults change nothing.
struct SamplingParams {
  // 0 takes the most likely token.
  float temperature = 1;
  // 0 or -1 is no limit.
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::vector<LogitBias> logit_bias;
  uint64_t seed = 0;
};

// A temperature below this counts as 0.
inline constexpr float kGreedyTemperature = 1e-5F;

inline constexpr int kMaxTopLogprobs = 20;

// Under the model's own distribution: no bias, penalty or temperature shows in it.
struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;
  // 1 for the most likely token.
  int rank = 0;

  bool operator==(const TokenLogprob&) const = default;
};

}  // namespace octavo
