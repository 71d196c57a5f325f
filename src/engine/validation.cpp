#include "engine/validation.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace octavo {
namespace {

template <class Value>
void require(bool holds, const char* field, Value value, std::string_view rule) {
  if (!holds)
    throw RequestError(field, fmt::format("{} must be {}, but is {}.", field, rule, value));
}

void check_token(TokenId token, const char* field, int vocab_size) {
  if (token >= 0 && token < vocab_size) return;
  throw RequestError(field, fmt::format("{} has token id {}, but the model's ids are 0 to {}.",
                                        field, token, vocab_size - 1));
}

void check_lengths(const Request& request, int context) {
  const size_t prompt_tokens = request.prompt.size();
  if (prompt_tokens == 0) throw RequestError("prompt", "The prompt must have at least one token.");
  const int64_t room_needed = request.max_tokens == 0 ? 0 : 1;
  if (std::ssize(request.prompt) + room_needed > context) {
    throw ContextLengthError(prompt_tokens, context);
  }
  const int room = context - static_cast<int>(prompt_tokens);
  const int max_tokens = std::min(request.max_tokens.value_or(room), room);
  require(max_tokens >= 0, "max_tokens", max_tokens, "at least 0");
  require(request.min_tokens >= 0 && request.min_tokens <= max_tokens, "min_tokens",
          request.min_tokens, fmt::format("from 0 to max_tokens ({})", max_tokens));
}

// Each condition is false for NaN.
void check_sampling(const SamplingParams& p, int vocab_size) {
  require(p.temperature >= 0 && std::isfinite(p.temperature), "temperature", p.temperature,
          "at least 0");
  require(p.top_p > 0 && p.top_p <= 1, "top_p", p.top_p, "above 0 and at most 1");
  require(p.min_p >= 0 && p.min_p <= 1, "min_p", p.min_p, "from 0 to 1");
  require(p.top_k >= -1, "top_k", p.top_k, "at least 1, or 0 or -1 for no limit");
  require(p.repetition_penalty > 0 && std::isfinite(p.repetition_penalty), "repetition_penalty",
          p.repetition_penalty, "above 0");
  require(std::abs(p.presence_penalty) <= 2, "presence_penalty", p.presence_penalty,
          "from -2 to 2");
  require(std::abs(p.frequency_penalty) <= 2, "frequency_penalty", p.frequency_penalty,
          "from -2 to 2");
  for (const auto& [token, bias] : p.logit_bias) {
    check_token(token, "logit_bias", vocab_size);
    require(std::abs(bias) <= 100, "logit_bias", bias, "from -100 to 100");
  }
}

void check_stops(const Request& request, const RequestLimits& limits) {
  std::set<TokenId> stops(limits.eos_token_ids.begin(), limits.eos_token_ids.end());
  for (const TokenId token : request.stop_token_ids) {
    check_token(token, "stop_token_ids", limits.vocab_size);
    stops.insert(token);
  }
  if (request.min_tokens > 0 && stops.size() == static_cast<size_t>(limits.vocab_size)) {
    throw RequestError("min_tokens", "Every token is a stop token, so min_tokens cannot be met.");
  }
  for (const std::string& stop : request.text.stop) {
    if (stop.empty()) throw RequestError("stop", "A stop string must not be empty.");
  }
}

void check_constraints(const Request& request, int vocab_size) {
  for (const TokenId token : request.allowed_token_ids) {
    check_token(token, "allowed_token_ids", vocab_size);
  }
  for (const std::vector<TokenId>& word : request.bad_words) {
    if (word.empty()) throw RequestError("bad_words", "A bad word must not be empty.");
    for (const TokenId token : word) check_token(token, "bad_words", vocab_size);
  }
  if (!request.reasoning) return;
  OCTAVO_CHECK(!request.reasoning->end_marker.empty());
  for (const TokenId token : request.reasoning->opening) check_token(token, "messages", vocab_size);
  const int budget = request.reasoning->budget_tokens.value_or(0);
  require(budget >= 0, "thinking_token_budget", budget, "at least 0");
}

}  // namespace

void validate_request(const Request& request, const RequestLimits& limits) {
  check_lengths(request, limits.max_model_len);
  for (const TokenId token : request.prompt) check_token(token, "prompt", limits.vocab_size);
  check_sampling(request.sampling, limits.vocab_size);
  check_stops(request, limits);
  check_constraints(request, limits.vocab_size);
  for (const auto& [field, count] :
       {std::pair("logprobs", request.logprobs.value_or(0)),
        std::pair("prompt_logprobs", request.prompt_logprobs.value_or(0))}) {
    require(count >= 0 && count <= kMaxTopLogprobs, field, count,
            fmt::format("from 0 to {}", kMaxTopLogprobs));
  }
}

}  // namespace octavo
