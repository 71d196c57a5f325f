#include "server/generation_options.h"

#include <algorithm>
#include <array>

#include "server/api_error.h"

namespace octavo {
namespace {

constexpr size_t kMaxStopStrings = 4;
constexpr size_t kMaxStopBytes = 4096;
constexpr size_t kMaxStopTokenIds = 1024;
constexpr float kMaxLogitBias = 100;

// Ignoring one of these would give another answer than the client asked for.
constexpr std::array kUnbuiltFields = {"allowed_token_ids",
                                       "bad_words",
                                       "functions",
                                       "kv_transfer_params",
                                       "logits_processors",
                                       "logprob_token_ids",
                                       "prompt_embeds",
                                       "repetition_detection",
                                       "suffix",
                                       "structured_outputs",
                                       "use_beam_search",
                                       "thinking_token_budget"};

void refuse_unbuilt_fields(const JsonField& body, int n) {
  for (const char* name : kUnbuiltFields) {
    if (!body[name].unused()) body[name].fail("is not supported yet. Leave it out");
  }
  const JsonField format = body["response_format"];
  if (format.present() && format["type"].required().as_string() != "text") {
    format.fail("is not supported yet, except for the type 'text'. Leave it out");
  }
  if (body["best_of"].as_int().value_or(n) > n) {
    body["best_of"].fail("above `n` is not supported. Leave it out");
  }
}

std::vector<LogitBias> read_logit_bias(const JsonField& field) {
  std::vector<LogitBias> biases;
  for (const auto& [key, value] : field.members()) {
    const std::optional<int64_t> token = parse_integer(key);
    if (!token || *token < 0 || *token > INT32_MAX) {
      field.fail(fmt::format("must have token ids as keys, but it has {}", excerpt(key)));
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
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("repetition_penalty", sampling.repetition_penalty);
  read("presence_penalty", sampling.presence_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  sampling.top_k = body["top_k"].as_int().value_or(sampling.top_k);
  sampling.logit_bias = read_logit_bias(body["logit_bias"]);
  return sampling;
}

std::string read_stop_string(const JsonField& field) {
  std::string stop = *field.required().as_string();
  if (stop.empty() || stop.size() > kMaxStopBytes) {
    field.fail(fmt::format("must have 1 to {} bytes, but it has {}", kMaxStopBytes, stop.size()));
  }
  return stop;
}

void limit_elements(const JsonField& field, size_t most) {
  if (field.size() <= most) return;
  field.fail(fmt::format("may have at most {} elements, but it has {}", most, field.size()));
}

std::vector<std::string> read_stop_strings(const JsonField& field) {
  if (field.is_string()) return {read_stop_string(field)};
  limit_elements(field, kMaxStopStrings);
  std::vector<std::string> stops(field.size());
  for (size_t index = 0; index < stops.size(); ++index) {
    stops[index] = read_stop_string(field.element(index));
  }
  return stops;
}

Request read_request(const JsonField& body, const SamplingParams& defaults) {
  limit_elements(body["stop_token_ids"], kMaxStopTokenIds);
  return {.sampling = read_sampling(body, defaults),
          .text = {.stop = read_stop_strings(body["stop"]),
                   .include_stop_str_in_output =
                       body["include_stop_str_in_output"].as_bool().value_or(false),
                   .skip_special_tokens = body["skip_special_tokens"].as_bool().value_or(true)},
          .min_tokens = body["min_tokens"].as_int(0).value_or(0),
          .ignore_eos = body["ignore_eos"].as_bool().value_or(false),
          .stop_token_ids = body["stop_token_ids"].as_token_ids(),
          .prompt_logprobs = body["prompt_logprobs"].as_int(0, kMaxTopLogprobs)};
}

void read_truncation(const JsonField& body, int max_model_len, GenerationOptions& options) {
  const JsonField field = body["truncate_prompt_tokens"];
  options.truncate_prompt_tokens = field.as_int(-1, max_model_len);
  if (options.truncate_prompt_tokens == 0) field.fail_type("positive or -1");
  const JsonField side = body["truncation_side"];
  options.truncate_end = side.as_string() == "right";
  if (!options.truncate_end && side.as_string().value_or("left") != "left") {
    side.fail_type("'left' or 'right'");
  }
}

void read_stream_options(const JsonField& body, GenerationOptions& options) {
  options.stream = body["stream"].as_bool().value_or(false);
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
  GenerationOptions options{
      .request = read_request(body, defaults),
      .max_model_len = max_model_len,
      .n = body["n"].as_int(1, kMaxChoices).value_or(1),
      .return_token_ids = body["return_token_ids"].as_bool().value_or(false),
      .return_tokens_as_token_ids = body["return_tokens_as_token_ids"].as_bool().value_or(false)};
  refuse_unbuilt_fields(body, options.n);
  if (options.n > 1 && options.request.sampling.temperature == 0) {
    body["n"].fail("must be 1 at temperature 0, where every choice would be the same");
  }
  if (const int64_t seed = body["seed"].as_int64().value_or(-1); seed != -1) {
    options.request.sampling.seed = static_cast<uint64_t>(seed);
    options.seeded = true;
  }
  read_truncation(body, max_model_len, options);
  read_stream_options(body, options);
  return options;
}

std::optional<int> read_max_tokens(const JsonField& field, int lowest, int max_model_len) {
  const std::optional<int> max_tokens = field.as_int(lowest);
  if (max_tokens > max_model_len) {
    field.fail(fmt::format("is {}, but this model's maximum context length is {} tokens",
                           *max_tokens, max_model_len));
  }
  return max_tokens;
}

bool truncate_prompt(std::vector<TokenId>& prompt, const GenerationOptions& options) {
  if (!options.truncate_prompt_tokens) return false;
  int kept = *options.truncate_prompt_tokens;
  if (kept == -1) {
    kept = std::max(1, options.max_model_len - options.request.max_tokens.value_or(1));
  }
  if (std::cmp_less_equal(prompt.size(), kept)) return false;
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
