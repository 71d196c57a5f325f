#include "model/families/parts/rope_config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

constexpr double kLeastParameter = 1e-6;
constexpr double kMostParameter = 1e6;
constexpr std::string_view kShare = "partial_rotary_factor";

constexpr std::string_view kProportional = "proportional";

constexpr UnbuiltKey kUnbuiltInRope[] = {
    {"full_attention", "RoPE by layer type"},
    {"sliding_attention", "RoPE by layer type"},
    {"use_fope", "Fourier position embedding", "[false]"},
    {"rope_dim", "That way of turning part of a head"},
};

constexpr UnbuiltKey kGrowth[] = {
    {"llama_4_scaling_beta", "Scaling queries by their position", "[0]"}};

double required_number(const Settings& scaling, std::string_view key, double least) {
  if (!scaling.has(key)) scaling.refuse(key, "This kind of RoPE scaling needs it.");
  return *scaling.number(key, least, kMostParameter);
}

double read_theta(const Settings& holder, std::string_view key, double otherwise) {
  return holder.number(key, 2, 1e15).value_or(otherwise);
}

std::string_view kind_key(const Settings& scaling) {
  return scaling.has("rope_type") ? "rope_type" : "type";
}

RopeConfig::Scaling read_scaling_kind(const Settings& scaling, RopeDialect dialect) {
  const std::string_view key = kind_key(scaling);
  const std::string kind = scaling.text(key).value_or("default");
  if (kind == "default") return RopeConfig::Scaling::kNone;
  if (kind == "longrope" || (dialect == RopeDialect::kPhi && (kind == "su" || kind == "yarn"))) {
    return RopeConfig::Scaling::kLong;
  }
  if (kind == "linear" || kind == kProportional) return RopeConfig::Scaling::kLinear;
  if (kind == "llama3") return RopeConfig::Scaling::kLlama3;
  if (kind == "yarn") return RopeConfig::Scaling::kYarn;
  scaling.refuse(
      key,
      "The supported kinds of RoPE are default, linear, llama3, longrope, proportional and yarn.");
}

void read_llama3(const Settings& scaling, RopeConfig& rope) {
  rope.factor = required_number(scaling, "factor", 1);
  rope.low_freq_factor = required_number(scaling, "low_freq_factor", kLeastParameter);
  rope.high_freq_factor = required_number(scaling, "high_freq_factor", kLeastParameter);
  if (rope.high_freq_factor <= rope.low_freq_factor) {
    scaling.refuse("high_freq_factor", "It must be greater than low_freq_factor.");
  }
}

void read_yarn(const Settings& scaling, int stated_positions, RopeConfig& rope) {
  if (scaling.flag("truncate") == false) {
    scaling.refuse("truncate", "YaRN without truncation is not supported.");
  }
  rope.factor = scaling.is_explicit_null("factor")
                    ? static_cast<double>(stated_positions) / rope.original_max_position_embeddings
                    : required_number(scaling, "factor", 1);
  const auto parameter = [&](std::string_view key, double otherwise) {
    return scaling.number(key, kLeastParameter, kMostParameter).value_or(otherwise);
  };
  rope.beta_fast = parameter("beta_fast", rope.beta_fast);
  rope.beta_slow = parameter("beta_slow", rope.beta_slow);
  if (rope.beta_fast < rope.beta_slow) scaling.refuse("beta_slow", "It must not exceed beta_fast.");
  const auto gain = [&](double slope) {
    return 1 + 0.1 * slope * std::log(std::max(rope.factor, 1.0));
  };
  const bool has_slopes = scaling.is_set("mscale") && scaling.is_set("mscale_all_dim");
  scaling.ignore("mscale mscale_all_dim");
  rope.attention_factor = parameter(
      "attention_factor",
      has_slopes ? gain(parameter("mscale", 1)) / gain(parameter("mscale_all_dim", 1)) : gain(1));
}

void read_longrope(const Settings& scaling, int stated_positions, RopeConfig& rope) {
  const auto divisors = [&](std::string_view key) {
    std::vector<double> all = scaling.numbers(key, kLeastParameter, kMostParameter);
    if (std::ssize(all) == rope.rotary_dim / 2) return all;
    scaling.refuse(key, fmt::format("It needs {} numbers, one for each pair that turns.",
                                    rope.rotary_dim / 2));
  };
  rope.short_factors = divisors("short_factor");
  rope.long_factors = divisors("long_factor");
  const double original = rope.original_max_position_embeddings;
  const double factor = scaling.number("factor", kLeastParameter, kMostParameter)
                            .value_or(stated_positions / original);
  rope.attention_factor =
      scaling.number("attention_factor", kLeastParameter, kMostParameter)
          .value_or(factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(std::max(original, 2.0)))
                               : 1);
}

int read_rotary_dim(const Settings& holder, int head_dim, std::optional<double> default_share,
                    RopeConfig::Scaling scaling) {
  if (!default_share) {
    // Transformers' scaled kinds do follow the key, and then fail on these models' whole heads.
    if (scaling != RopeConfig::Scaling::kNone && holder.number(kShare, 0, 1).value_or(1) != 1) {
      holder.refuse(kShare, "This architecture turns whole heads: remove the key.");
    }
    return head_dim;
  }
  const int rotary_dim =
      static_cast<int>(head_dim * holder.number(kShare, 0, 1).value_or(*default_share));
  if (rotary_dim == 0 || rotary_dim % 2 != 0) {
    holder.refuse(
        kShare,
        fmt::format("That turns {} values of a head, but RoPE needs an even, positive count.",
                    rotary_dim));
  }
  return rotary_dim;
}

void read_scaling(const Settings& settings, const Settings& scaling, int stated_positions,
                  RopeConfig& rope) {
  using enum RopeConfig::Scaling;
  if (rope.scaling == kLinear) rope.factor = required_number(scaling, "factor", 1);
  if (rope.scaling < kLlama3 && rope.query_growth == 0) return;
  // For this key alone, Transformers prefers the top-level value.
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  scaling.ignore(kOriginal);
  rope.original_max_position_embeddings = (settings.has(kOriginal) ? settings : scaling)
                                              .integer(kOriginal, 1, kMaxPositions)
                                              .value_or(stated_positions);
  if (rope.scaling == kLlama3) read_llama3(scaling, rope);
  if (rope.scaling == kYarn) read_yarn(scaling, stated_positions, rope);
  if (rope.scaling == kLong) read_longrope(scaling, stated_positions, rope);
}

// `inner` is the object of `settings` that describes this RoPE, if there is one.
RopeConfig read_rope(const Settings& settings, const std::optional<Settings>& inner, int head_dim,
                     int stated_positions, const DecoderDefaults& defaults) {
  const Settings& share_holder = inner && inner->has(kShare) ? *inner : settings;
  if (defaults.partial_rotary_factor) settings.ignore(kShare);
  RopeConfig rope = {.theta = defaults.rope_theta, .rotary_dim = head_dim};
  if (inner) {
    refuse_unbuilt_keys(*inner, kUnbuiltInRope, kWouldAnswerOtherwise);
    rope.theta = read_theta(*inner, "rope_theta", rope.theta);
    rope.scaling = read_scaling_kind(*inner, defaults.rope);
    if (defaults.rope == RopeDialect::kGrowingQueries) {
      rope.query_growth = inner->number(kGrowth->name, 0, kMostParameter).value_or(0);
      inner->ignore("max_position_embeddings");
    } else {
      refuse_unbuilt_keys(*inner, kGrowth, kWouldAnswerOtherwise);
    }
  }
  if (inner && inner->text(kind_key(*inner)) == kProportional) {
    rope.turned_pairs =
        static_cast<int>(share_holder.number(kShare, 0, 1).value_or(1) * head_dim / 2);
    rope.factor = inner->number("factor", 1, kMostParameter).value_or(1);
  } else {
    rope.rotary_dim =
        read_rotary_dim(share_holder, head_dim, defaults.partial_rotary_factor, rope.scaling);
    if (inner) read_scaling(settings, *inner, stated_positions, rope);
  }
  if (!inner) return rope;
  if (const auto pairs = inner->integers("mrope_section", 0, kMaxHeadSize); pairs.size() == 3)
    rope.image_pairs = {pairs[1], pairs[2]};
  inner->ignore("rope_type type mrope_interleaved");
  warn_of_unread_keys(*inner);
  return rope;
}

}  // namespace

RopeConfig read_rope_config(const Settings& settings, int head_dim, int stated_positions,
                            DecoderDefaults defaults) {
  const std::optional<Settings> inner =
      settings.object(settings.is_set("rope_scaling") ? "rope_scaling" : "rope_parameters");
  if (!inner || !inner->has("rope_theta"))
    defaults.rope_theta = read_theta(settings, "rope_theta", defaults.rope_theta);
  return read_rope(settings, inner, head_dim, stated_positions, defaults);
}

void read_rope_by_layer_type(const Config& config, const RopeByLayerType& usual,
                             Architecture& model) {
  std::optional<Settings> full = config.object("rope_parameters");
  std::optional<Settings> window;
  double full_theta = read_theta(config, "rope_theta", usual.full_theta);
  const double window_theta = read_theta(config, usual.window_theta_key, usual.window_theta);
  if (full && (full->has("full_attention") || full->has("sliding_attention"))) {
    window = full->object("sliding_attention");
    full = full->object("full_attention");
  }
  if (config.is_set("rope_scaling")) {
    if (full) full_theta = read_theta(*full, "rope_theta", full_theta);
    full = config.object("rope_scaling");
  }
  std::optional<RopeConfig> ropes[2];
  for (LayerLayout& layer : model.layers) {
    AttentionLayout& attention = layer.attention();
    const bool windowed = attention.window > 0;
    std::optional<RopeConfig>& rope = ropes[windowed ? 1 : 0];
    if (!rope) {
      rope = read_rope(config, windowed ? window : full, attention.head_dim,
                       model.max_position_embeddings,
                       {.rope_theta = windowed ? window_theta : full_theta});
    }
    attention.rope = rope;
  }
}

double scaled_positions(const RopeConfig& rope, int stated_positions) {
  if (rope.scaling == RopeConfig::Scaling::kLinear) return stated_positions * rope.factor;
  if (rope.scaling != RopeConfig::Scaling::kYarn) return stated_positions;
  return rope.original_max_position_embeddings * rope.factor;
}

}  // namespace octavo
