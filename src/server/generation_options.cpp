#include "server/generation_options.h"

#include <algorithm>
#include <utility>

#include "base/excerpt.h"
#include "base/random.h"
#include "base/strings.h"
#include "engine/engine.h"
#include "text/tokenizer.h"

namespace octavo {
namespace {

constexpr size_t kMaxStopStrings = 256;
constexpr size_t kMaxStopBytes = 4096;
constexpr size_t kMaxStopTokenIds = 1024;
constexpr size_t kMaxAllowedTokenIds = size_t{1} << 18;
constexpr size_t kMaxBadWords = 256;
constexpr size_t kMaxBadWordBytes = 128;
constexpr size_t kMaxSaltBytes = 1024;
constexpr float kMaxLogitBias = 100;
// Of a request. A model's default may be higher.
constexpr float kMaxTemperature = 2;

std::vector<LogitBias> read_logit_bias(const JsonField& field) {
  std::vector<LogitBias> biases;
  for (const auto& [key, value] : field.members()) {
    const std::optional<int64_t> token = parse_number<int64_t>(key);
    if (!token || *token < 0 || *token > INT32_MAX) {
      field.fail(fmt::format("must have token ids as keys, but it has {}", quoted_excerpt(key)));
    }
    biases.push_back({static_cast<TokenId>(*token),
                      std::clamp(*value.required().as_float(), -kMaxLogitBias, kMaxLogitBias)});
  }
  return biases;
}

SamplingParams read_sampling(const JsonField& body, SamplingParams sampling) {
  const auto read = [&](const char* name, float& value) {
    value = body[name].as_float().value_or(value);
  };
  read("temperature", sampling.temperature);
  if (body["temperature"].as_float() > kMaxTemperature) {
    body["temperature"].fail_type(fmt::format("from 0 to {}", kMaxTemperature));
  }
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("repetition_penalty", sampling.repetition_penalty);
  read("presence_penalty", sampling.presence_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  sampling.top_k = body["top_k"].as_int().value_or(sampling.top_k);
  sampling.logit_bias = read_logit_bias(body["logit_bias"]);
  return sampling;
}

std::string read_short_string(const JsonField& field, size_t max_bytes) {
  std::string text = field.required_string();
  if (text.empty() || text.size() > max_bytes) {
    field.fail(fmt::format("must have 1 to {} bytes, but it has {}", max_bytes, text.size()));
  }
  return text;
}

std::vector<TokenId> read_allowed_tokens(const JsonField& field) {
  if (field.present() && field.size() == 0) field.fail("must not be empty");
  field.limit_elements(kMaxAllowedTokenIds);
  return field.as_token_ids();
}

// A word has other tokens at the start of a text than after a space.
std::vector<std::vector<TokenId>> read_bad_words(const JsonField& field,
                                                 const Tokenizer& tokenizer) {
  std::vector<std::vector<TokenId>> runs;
  for (const JsonField& element : field.elements(kMaxBadWords)) {
    std::string word = read_short_string(element, kMaxBadWordBytes);
    word.erase(0, word.find_first_not_of(' '));
    if (word.empty()) element.fail("must not be only spaces");
    for (const char* before : {"", " "})
      runs.push_back(
          tokenizer.encode(before + word, {.add_special_tokens = false, .goes_on = true}));
  }
  return runs;
}

Request read_request(const JsonField& body, const SamplingParams& defaults) {
  body["stop_token_ids"].limit_elements(kMaxStopTokenIds);
  return {.sampling = read_sampling(body, defaults),
          .text = {.stop = read_stop_strings(body["stop"]),
                   .include_stop_str_in_output =
                       body["include_stop_str_in_output"].as_bool().value_or(false),
                   .skip_special_tokens = body["skip_special_tokens"].as_bool().value_or(true)},
          .min_tokens = body["min_tokens"].as_int(0).value_or(0),
          .ignore_eos = body["ignore_eos"].as_bool().value_or(false),
          .stop_token_ids = body["stop_token_ids"].as_token_ids(),
          .allowed_token_ids = read_allowed_tokens(body["allowed_token_ids"]),
          .cache_salt = read_cache_salt(body)};
}

void read_stream_options(const JsonField& body, GenerationOptions& options) {
  const JsonField field = body["stream_options"];
  if (!options.stream && !field.unused()) field.fail("needs `stream` to be true");
  if (options.stream && options.request.prompt_logprobs) {
    body["prompt_logprobs"].fail("cannot be streamed. Set `stream` to false");
  }
  options.include_usage = field["include_usage"].as_bool().value_or(false);
  options.continuous_usage_stats =
      field["continuous_usage_stats"].as_bool().value_or(false) && options.include_usage;
}

}  // namespace

GenerationOptions read_generation_options(const JsonField& body, const SamplingParams& defaults,
                                          int max_model_len) {
  GenerationOptions options{.request = read_request(body, defaults),
                            .max_model_len = max_model_len,
                            .stream = body["stream"].as_bool().value_or(false)};
  if (const int64_t seed = body["seed"].as_int64().value_or(-1); seed != -1) {
    options.request.sampling.seed = static_cast<uint64_t>(seed);
    options.seeded = true;
  }
  return options;
}

GenerationOptions read_generation_options(const JsonField& body, const ServedModel& model) {
  SamplingParams defaults = model.engine.default_sampling();
  if (model.settings.seed) defaults.seed = random_bits(*model.settings.seed, ++*model.drawn_seeds);
  GenerationOptions options = read_generation_options(body, defaults, model.engine.max_model_len());
  options.request.bad_words = read_bad_words(body["bad_words"], model.engine.tokenizer());
  return options;
}

void read_completion_options(const JsonField& body, int max_logprobs, GenerationOptions& options) {
  options.request.prompt_logprobs = body["prompt_logprobs"].as_int(0, max_logprobs);
  options.n = body["n"].as_int(1, kMaxChoices).value_or(1);
  options.return_token_ids = body["return_token_ids"].as_bool().value_or(false);
  options.return_tokens_as_token_ids = body["return_tokens_as_token_ids"].as_bool().value_or(false);
  if (body["best_of"].as_int() > options.n) {
    body["best_of"].fail("above `n` is not supported. Leave it out");
  }
  if (options.n > 1 && options.request.sampling.temperature == 0) {
    body["n"].fail("must be 1 at temperature 0, where every choice would be the same");
  }
  options.truncate_prompt_tokens = read_kept_tokens(body, options.max_model_len);
  options.truncate_end = read_cuts_end(body).value_or(false);
  read_stream_options(body, options);
}

std::string read_cache_salt(const JsonField& body) {
  const JsonField salt = body["cache_salt"];
  return salt.present() ? read_short_string(salt, kMaxSaltBytes) : "";
}

std::optional<int> read_kept_tokens(const JsonField& body, int max_model_len) {
  const JsonField field = body["truncate_prompt_tokens"];
  const std::optional<int> kept = field.as_int(-1, max_model_len);
  if (kept == 0) field.fail_type("positive or -1");
  return kept;
}

std::optional<bool> read_cuts_end(const JsonField& body) {
  const JsonField field = body["truncation_side"];
  const std::optional<std::string> side = field.as_string();
  if (!side) return std::nullopt;
  if (side != "left" && side != "right") field.fail_type("'left' or 'right'");
  return side == "right";
}

std::vector<std::string> read_stop_strings(const JsonField& field) {
  if (field.is_string()) return {read_short_string(field, kMaxStopBytes)};
  std::vector<std::string> stops;
  for (const JsonField& stop : field.elements(kMaxStopStrings)) {
    stops.push_back(read_short_string(stop, kMaxStopBytes));
  }
  return stops;
}

std::optional<int> read_max_tokens(const JsonField& field, int lowest, int max_model_len) {
  return field.as_int64() > max_model_len ? max_model_len : field.as_int(lowest);
}

bool truncate_prompt(std::vector<TokenId>& prompt, const GenerationOptions& options) {
  if (!options.truncate_prompt_tokens) return false;
  int kept = *options.truncate_prompt_tokens;
  if (kept == -1) {
    kept = options.max_model_len - options.request.max_tokens.value_or(1);
    if (kept < 1) {
      throw RequestError("max_tokens",
                         "`max_tokens` takes the whole context, so `truncate_prompt_tokens` of -1 "
                         "would keep nothing of the prompt. Lower it.");
    }
  }
  if (std::cmp_less_equal(prompt.size(), kept)) return false;
  if (!options.request.images.empty()) {
    throw RequestError(
        "truncate_prompt_tokens",
        "`truncate_prompt_tokens` cannot cut a chat with images. Send fewer messages.");
  }
  if (!options.truncate_end) prompt.erase(prompt.begin(), prompt.end() - kept);
  prompt.resize(kept);
  return true;
}

Request make_request(std::span<const std::vector<TokenId>> prompts,
                     const GenerationOptions& options, size_t choice) {
  Request request = options.request;
  request.prompt = prompts[choice / options.n];
  // With a seed, a prompt gets the answers that it would get alone. Without one, equal prompts
  // must not share their draws.
  request.sampling.seed += options.seeded ? choice % options.n : choice;
  return request;
}

}  // namespace octavo
