#include "checkpoint/generation_config.h"

#include <climits>
#include <nlohmann/json.hpp>
#include <utility>

#include "checkpoint/known_keys.h"
#include "checkpoint/model_source.h"
#include "checkpoint/settings.h"

namespace octavo {
namespace {

constexpr const char* kFileName = "generation_config.json";
constexpr const char* kOverrideFlag = "--override-generation-config";

// What tunes only a refused feature, what a call returns, and how Transformers runs it.
constexpr std::string_view kHarmlessKeys =
    "early_stopping length_penalty diversity_penalty low_memory decoder_start_token_id "
    "output_attentions output_hidden_states output_scores output_logits return_dict_in_generate "
    "bos_token_id pad_token_id renormalize_logits remove_invalid_values use_cache "
    "cache_implementation cache_config max_cache_len compile_config disable_compile "
    "continuous_batching_config prefill_chunk_size use_mtp speculation_type is_assistant "
    "num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold "
    "assistant_early_exit assistant_lookbehind target_lookbehind prompt_lookup_num_tokens "
    "max_matching_ngram_size transformers_version _from_model_config _commit_hash";

constexpr std::string_view kOtherSampler = "That way of sampling";
constexpr std::string_view kRuleForTokens = "A default that bans or forces tokens";

constexpr UnbuiltKey kUnbuilt[] = {
    {"min_length", "A default for the least length", "[0]"},
    {"min_new_tokens", "A default for the least length", "[0]"},
    {"max_time", "A limit on time"},
    {"stop_strings", "A default for stop strings", "[[]]"},
    {"num_return_sequences", "A default for the number of answers", "[1]"},
    {"num_beams", "Beam search", "[1]"},
    {"num_beam_groups", "Beam search", "[1]"},
    {"typical_p", kOtherSampler, "[1]"},
    {"top_h", kOtherSampler},
    {"epsilon_cutoff", kOtherSampler, "[0]"},
    {"eta_cutoff", kOtherSampler, "[0]"},
    {"penalty_alpha", kOtherSampler, "[0]"},
    {"dola_layers", kOtherSampler},
    {"guidance_scale", kOtherSampler, "[1]"},
    {"assistant_ensemble_weight", kOtherSampler},
    {"encoder_repetition_penalty", kOtherSampler, "[1]"},
    {"exponential_decay_length_penalty", kOtherSampler},
    {"watermarking_config", "Watermarking"},
    {"token_healing", "Token healing", "[false]"},
    {"no_repeat_ngram_size", kRuleForTokens, "[0]"},
    {"encoder_no_repeat_ngram_size", kRuleForTokens, "[0]"},
    {"bad_words_ids", kRuleForTokens, "[[]]"},
    {"suppress_tokens", kRuleForTokens, "[[]]"},
    {"begin_suppress_tokens", kRuleForTokens, "[[]]"},
    {"sequence_bias", kRuleForTokens, "[[], {}]"},
    {"forced_bos_token_id", kRuleForTokens},
    {"forced_eos_token_id", kRuleForTokens},
    {"force_words_ids", kRuleForTokens, "[[]]"},
    {"constraints", kRuleForTokens, "[[]]"},
};

// Replaces each field that `settings` names. A null value empties its field.
void read_over(const Settings& settings, GenerationConfig& config) {
  const auto names = [&](std::string_view key) {
    return settings.has(key) || settings.is_explicit_null(key);
  };
  const auto number = [&](std::string_view key, double least, double most, auto& field) {
    if (names(key)) field = settings.number(key, least, most);
  };
  const auto integer = [&](std::string_view key, int least, auto& field) {
    if (names(key)) field = settings.integer(key, least, INT_MAX);
  };
  constexpr double kLeastPositive = 1e-9;
  if (names("eos_token_id")) config.eos_token_ids = settings.integers("eos_token_id", -1, INT_MAX);
  // Some files write -1 for "none".
  std::erase(config.eos_token_ids, -1);
  number("temperature", 0, 1000, config.temperature);
  if (settings.flag("do_sample") == false) config.temperature = 0;
  integer("top_k", -1, config.top_k);
  number("top_p", kLeastPositive, 1, config.top_p);
  number("min_p", 0, 1, config.min_p);
  number("repetition_penalty", kLeastPositive, 1000, config.repetition_penalty);
  number("presence_penalty", -2, 2, config.presence_penalty);
  number("frequency_penalty", -2, 2, config.frequency_penalty);
  integer("max_new_tokens", 1, config.max_new_tokens);
}

// Without the keys that `overrides` names, so that the flag can mend any of them.
Settings read_file(const std::filesystem::path& path, const Json& overrides) {
  Json file = read_json_object(path);
  for (const auto& entry : overrides.items()) file.erase(entry.key());
  return Settings::of(std::move(file), path.string());
}

void apply_defaults(const Settings& settings, std::string_view advice, GenerationConfig& config) {
  refuse_unbuilt_keys(settings, kUnbuilt, advice);
  read_over(settings, config);
  settings.ignore(kHarmlessKeys);
  warn_of_unread_keys(settings);
}

}  // namespace

GenerationConfig read_generation_config(ModelSource& source) {
  return choose_generation_config(source, "", {});
}

GenerationConfig choose_generation_config(ModelSource& source, const std::string& origin,
                                          const JsonObject& overrides) {
  const Json& replaced = *overrides;
  const Settings flag = Settings::of(replaced, kOverrideFlag);
  GenerationConfig config;
  std::optional<std::filesystem::path> path = source.find(kFileName);
  if (path && !origin.empty()) {
    read_over(read_file(*path, replaced), config);
    // Without its own stop tokens a model would never end a turn.
    config = {.eos_token_ids = config.eos_token_ids};
    path.reset();
  }
  if (!origin.empty() && origin != "vllm") path = std::filesystem::path(origin) / kFileName;
  if (path) {
    apply_defaults(read_file(*path, replaced),
                   "To do without it, set it to null with --override-generation-config.", config);
  }
  apply_defaults(flag, "Leave it out.", config);
  return config;
}

}  // namespace octavo
