#include "server/memory_costs.h"

#include <algorithm>

#include "engine/engine.h"
#include "engine/vision.h"
#include "server/generation.h"

namespace octavo {
namespace {

// A token's entry in a tree of JSON, and then in its text. In a chat it has an array of its bytes.
constexpr size_t kAnswerLogprobBytes = 768;
constexpr size_t kPromptLogprobBytes = 512;

size_t position_bytes(size_t top_count) {
  return 2 * (sizeof(PositionLogprobs) + top_count * sizeof(TokenLogprob));
}

// One choice's copy of the request, without its prompt.
size_t choice_bytes(const Request& request) {
  // Its state in the engine and the server.
  size_t bytes = 4096;
  // Two copies and a table for matching.
  for (const std::string& stop : request.text.stop) bytes += 256 + 6 * stop.size();
  for (const std::vector<TokenId>& word : request.bad_words) {
    bytes += 64 + word.size() * sizeof(TokenId);
  }
  return bytes + request.cache_salt.size() +
         request.sampling.logit_bias.size() * sizeof(LogitBias) +
         2 * sizeof(TokenId) * (request.allowed_token_ids.size() + request.stop_token_ids.size());
}

size_t prompt_tokens_of_all_choices(const Job& job) {
  size_t tokens = 0;
  for (const std::vector<TokenId>& prompt : job.prompts) tokens += prompt.size() * job.options.n;
  return tokens;
}

}  // namespace

// Punctuation counts in strings too: a tool call's arguments and a schema can be JSON in a string.
size_t reading_bytes(std::string_view body) {
  // Text is copied half a dozen times, and can have a token for each byte.
  constexpr size_t kPerByte = 16;
  constexpr size_t kPerValue = 64;
  constexpr size_t kPerKey = 192;
  constexpr size_t kPerContainer = 256;
  size_t bytes = kPerByte * body.size();
  for (const char byte : body) {
    if (byte == ',') bytes += kPerValue;
    if (byte == ':') bytes += kPerKey;
    if (byte == '[' || byte == '{') bytes += kPerContainer;
  }
  return bytes;
}

size_t job_bytes(const Job& job, size_t body_bytes) {
  const Request& request = job.options.request;
  const size_t per_prompt_token =
      3 * sizeof(TokenId) +
      (request.prompt_logprobs ? position_bytes(*request.prompt_logprobs) : 0);
  return 4 * body_bytes + job.choices() * choice_bytes(request) +
         prompt_tokens_of_all_choices(job) * per_prompt_token;
}

size_t images_bytes(const Job& job, const Engine& engine) {
  size_t bytes = 0;
  for (const PromptImage& placed : job.options.request.images)
    bytes += placed.image->tokens() * engine.vision()->bytes_per_token();
  return bytes;
}

ReplyCost cost_of(const Update& update) {
  // A byte of text can take six in JSON.
  ReplyCost cost = {.kept_bytes = 4 * sizeof(TokenId) + 2 * update.text.size(),
                    .writing_bytes = 48 + 16 * update.text.size()};
  if (update.logprobs) {
    cost.kept_bytes += position_bytes(update.logprobs->top.size());
    cost.writing_bytes += (1 + update.logprobs->top.size()) * kAnswerLogprobBytes;
  }
  for (const PositionLogprobs& position : update.prompt_logprobs) {
    cost.writing_bytes += (1 + position.top.size()) * kPromptLogprobBytes;
  }
  return cost;
}

size_t logprobs_writing_bytes(const Job& job) {
  const Request& request = job.options.request;
  size_t bytes = 0;
  if (request.prompt_logprobs) {
    bytes +=
        prompt_tokens_of_all_choices(job) * (1 + *request.prompt_logprobs) * kPromptLogprobBytes;
  }
  if (request.logprobs) {
    // Without a limit most answers end long before the context does.
    const size_t tokens = std::min(request.max_tokens.value_or(1), job.options.max_model_len);
    bytes += job.choices() * tokens * (1 + *request.logprobs) * kAnswerLogprobBytes;
  }
  return bytes;
}

}  // namespace octavo
