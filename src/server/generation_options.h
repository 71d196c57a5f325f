// The fields that say how to sample, and when to stop.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/json_field.h"
#include "engine/request.h"
#include "server/route.h"

namespace octavo {

// Prompts times `n`. Each choice holds a copy of its prompt and stop conditions.
inline constexpr int kMaxChoices = 1024;

struct GenerationOptions {
  // Every choice starts from this. The route adds `max_tokens` and `logprobs`.
  Request request;
  int max_model_len = 0;
  int n = 1;
  bool seeded = false;
  // The most prompt tokens to keep, or -1 for as many as leave room for `max_tokens`.
  std::optional<int> truncate_prompt_tokens;
  bool truncate_end = false;

  bool stream = false;
  bool include_usage = false;
  bool continuous_usage_stats = false;
  bool return_token_ids = false;
  bool return_tokens_as_token_ids = false;
};

// The fields that every API has. Throws a RequestError. Most sampling values and token ids are left
// for the engine to check.
GenerationOptions read_generation_options(const JsonField& body, const SamplingParams& defaults,
                                          int max_model_len);
// The same with the model's defaults and the server's settings, and with `bad_words`.
GenerationOptions read_generation_options(const JsonField& body, const ServedModel& model);

// Those that only chat and text completions have.
void read_completion_options(const JsonField& body, int max_logprobs, GenerationOptions& options);

std::string read_cache_salt(const JsonField& body);
// `truncate_prompt_tokens`, which may be -1.
std::optional<int> read_kept_tokens(const JsonField& body, int max_model_len);
// Whether `truncation_side` is "right".
std::optional<bool> read_cuts_end(const JsonField& body);
std::vector<std::string> read_stop_strings(const JsonField& field);

// At most the whole context. The engine cuts it further, to the room that the prompt leaves.
std::optional<int> read_max_tokens(const JsonField& field, int lowest, int max_model_len);

// Says whether the prompt was cut.
bool truncate_prompt(std::vector<TokenId>& prompt, const GenerationOptions& options);

// The request of one choice. The first `n` choices are for the first prompt, and so on.
Request make_request(std::span<const std::vector<TokenId>> prompts,
                     const GenerationOptions& options, size_t choice);

}  // namespace octavo
