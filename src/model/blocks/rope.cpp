#include "model/blocks/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace octavo {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

double yarn_share(const RopeConfig& rope, int pair) {
  const auto pair_that_turns = [&](double times) {
    return rope.rotary_dim * std::log(rope.original_max_position_embeddings / (kTurn * times)) /
           (2 * std::log(rope.theta));
  };
  const double low = std::max(std::floor(pair_that_turns(rope.beta_fast)), 0.0);
  const double high = std::min(std::ceil(pair_that_turns(rope.beta_slow)), rope.rotary_dim - 1.0);
  if (low == high) return pair > low ? 0 : 1;
  return 1 - std::clamp((pair - low) / (high - low), 0.0, 1.0);
}

// How much of a frequency is kept as it is. The rest is divided by the scaling factor.
double unscaled_share(const RopeConfig& rope, int pair, double frequency) {
  switch (rope.scaling) {
    case RopeConfig::Scaling::kNone:
    case RopeConfig::Scaling::kLong:
      return 1;
    case RopeConfig::Scaling::kLinear:
      return 0;
    case RopeConfig::Scaling::kYarn:
      return yarn_share(rope, pair);
    case RopeConfig::Scaling::kLlama3:
      break;
  }
  const double turns = rope.original_max_position_embeddings * frequency / kTurn;
  return std::clamp((turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor),
                    0.0, 1.0);
}

}  // namespace

RopeSpec make_rope_spec(const RopeConfig& config) {
  RopeSpec spec = {.gain = static_cast<float>(config.attention_factor)};
  for (int pair = 0; pair < config.rotary_dim / 2; ++pair) {
    // Rounded to FP32 at the same points as in Transformers, since positions magnify the last bit.
    const float exponent = static_cast<float>(2 * pair) / static_cast<float>(config.rotary_dim);
    const float period = std::pow(static_cast<float>(config.theta), exponent);
    if (config.scaling == RopeConfig::Scaling::kLong) {
      spec.frequencies.push_back(1 / (static_cast<float>(config.short_factors[pair]) * period));
      spec.long_frequencies.push_back(1 / (static_cast<float>(config.long_factors[pair]) * period));
      spec.long_after = config.original_max_position_embeddings;
      continue;
    }
    const float frequency = pair < config.turned_pairs.value_or(config.rotary_dim) ? 1 / period : 0;
    const double share = unscaled_share(config, pair, frequency);
    spec.frequencies.push_back(
        static_cast<float>(share * frequency + (1 - share) * frequency / config.factor));
  }
  return spec;
}

}  // namespace octavo
