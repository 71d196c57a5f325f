#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/picture.h"
#include "base/request_error.h"
#include "base/tenant_id.h"
#include "base/token_id.h"
#include "ops/adapter_id.h"
#include "ops/sampling.h"
#include "text/text_stream.h"

namespace octavo {

class Grammar;

// For an answer that starts as reasoning, or may.
struct ReasoningRule {
  // Such as "</think>". A grammar begins after it.
  std::string end_marker;
  // After this many tokens, the end marker is forced.
  std::optional<int> budget_tokens;
  // If not empty, it reasons only if it opens with the first of these. The others are then forced.
  std::vector<TokenId> opening;
};

// A picture in the size that the model sees.
struct Image {
  Picture picture;
  // How many tokens it is across and down.
  PictureSize grid;
  // Of the picture, in hexadecimal.
  std::string digest;

  int tokens() const { return grid.width * grid.height; }
};

struct PromptImage {
  int first_token = 0;
  std::shared_ptr<const Image> image;
  // What its tokens have for embeddings. The engine sets it.
  std::shared_ptr<const std::vector<float>> values;
};

// One sequence to generate. Fields keep the names of vLLM's API.
struct Request {
  std::vector<TokenId> prompt;
  SamplingParams sampling;
  TextStreamOptions text;
  // Cut to the room that the context leaves, which is also the default. 0 only scores the prompt.
  std::optional<int> max_tokens;
  int min_tokens = 0;
  bool ignore_eos = false;
  std::vector<TokenId> stop_token_ids;
  // If set, each token comes with its logprob and this many of the most likely tokens.
  std::optional<int> logprobs;
  // The same for each prompt token but the first.
  std::optional<int> prompt_logprobs;

  // From Engine::compile_grammar. The answer ends when the grammar allows nothing more.
  std::shared_ptr<const Grammar> grammar;
  std::optional<ReasoningRule> reasoning;
  // Empty for no limit.
  std::vector<TokenId> allowed_token_ids;
  // The answer holds none of these runs of tokens.
  std::vector<std::vector<TokenId>> bad_words;
  // Requests share cached prefixes only if both of these are equal.
  std::string cache_salt;
  TenantId tenant = TenantId::kSole;
  AdapterId adapter = AdapterId::kNone;
  // From Vision::place.
  std::vector<PromptImage> images;
  // For a cross-encoder that tells the second text by its tokens' type.
  size_t second_text_at = SIZE_MAX;
};

// The queue has no room. The same request may succeed later.
class QueueFullError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The prompt is longer than the context, or leaves no room for an answer.
class ContextLengthError : public RequestError {
 public:
  ContextLengthError(size_t prompt_tokens, size_t context_tokens);

  size_t prompt_tokens() const { return prompt_tokens_; }
  size_t context_tokens() const { return context_tokens_; }

 private:
  size_t prompt_tokens_;
  size_t context_tokens_;
};

struct PositionLogprobs {
  TokenLogprob chosen;
  // Most likely first.
  std::vector<TokenLogprob> top;

  bool operator==(const PositionLogprobs&) const = default;
};

enum class FinishReason { kStop, kLength, kCancelled, kError };

// What one step did for a request. The last update, and no other, has a finish reason.
struct Update {
  // On the first update: entry i is for prompt token i + 1.
  std::vector<PositionLogprobs> prompt_logprobs;
  // Empty only on a last update: after `max_tokens` 0, a cancellation or an error.
  std::optional<TokenId> token;
  std::optional<PositionLogprobs> logprobs;
  // Whole UTF-8 characters. It can lag the tokens, and be empty.
  std::string text;
  // All that a model for vectors or scores gives.
  std::vector<float> vector;
  // The prompt tokens that came from the prefix cache.
  int cached_tokens = 0;

  std::optional<FinishReason> finish_reason;
  // The stop string or stop token that was met; nothing for the model's main EOS.
  std::variant<std::monostate, std::string, TokenId> stop_reason;
  std::string error;
  // The error comes from what the request asks for, and not from the model or the engine.
  bool request_at_fault = false;
};

}  // namespace octavo
