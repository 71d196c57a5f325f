// POST /v1/completions.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/engine.h"
#include "server/answer_format.h"
#include "server/field_rules.h"
#include "server/openai/openai_format.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace octavo {
namespace {

constexpr int kDefaultMaxTokens = 16;
constexpr std::string_view kTextFields[] = {"prompt"};

class CompletionFormat final : public OpenAiFormat {
 public:
  // `echoes` has the text of each prompt, or is empty without `echo`.
  CompletionFormat(const Call& call, const Job& job, std::vector<std::string> echoes,
                   std::optional<int> prompt_top_count)
      : OpenAiFormat(call, job.options, {"cmpl-", "text_completion", "text_completion"}),
        tokenizer_(call.model.engine.tokenizer()),
        echoes_(std::move(echoes)),
        prompt_top_count_(prompt_top_count),
        text_offsets_(job.choices()) {}

  std::string whole(const Job& job, std::span<const Piece> choices, Usage usage) override {
    Json reply = whole_reply(usage);
    for (const Piece& piece : choices) reply["choices"].push_back(text_choice(job, piece));
    return dump_json(reply);
  }

  std::string events(const Job& job, const Piece& piece) override {
    Json json = chunk(job, piece.usage);
    json["choices"].push_back(text_choice(job, piece));
    return event(json);
  }

 private:
  bool starts_with_echo(const Piece& piece) const {
    return !echoes_.empty() && piece.earlier_tokens == 0;
  }

  Json text_choice(const Job& job, const Piece& piece) {
    const size_t prompt = job.prompt_of(piece.choice);
    Json json = choice(job, piece);
    json["text"] = starts_with_echo(piece) ? echoes_[prompt] + piece.text() : piece.text();
    if (job.options.return_token_ids && piece.earlier_tokens == 0) {
      json["prompt_token_ids"] = job.prompts[prompt];
    }
    const std::optional<int> top_count = job.options.request.logprobs;
    json["logprobs"] =
        top_count ? logprobs().for_completion(place_tokens(job, piece), *top_count) : Json();
    if (prompt_top_count_) {
      json["prompt_logprobs"] = logprobs().for_prompt(piece.prompt_logprobs, *prompt_top_count_);
    }
    return json;
  }

  // A character that is split over tokens counts for the one with its first byte.
  std::vector<PlacedToken> place_tokens(const Job& job, const Piece& piece) {
    std::vector<PlacedToken> placed;
    size_t& offset = text_offsets_[piece.choice];
    if (starts_with_echo(piece)) {
      placed = place_prompt(job, piece);
      offset = count_characters(echoes_[job.prompt_of(piece.choice)]);
    }
    for (const PositionLogprobs& position : piece.logprobs) {
      const TokenId id = position.chosen.token;
      placed.push_back({id, &position, offset});
      if (job.options.request.text.skip_special_tokens && tokenizer_.is_special(id)) continue;
      offset += count_characters(tokenizer_.token_bytes(id));
    }
    return placed;
  }

  std::vector<PlacedToken> place_prompt(const Job& job, const Piece& piece) const {
    const size_t prompt = job.prompt_of(piece.choice);
    std::vector<PlacedToken> placed;
    size_t offset = 0;
    std::string_view rest = echoes_[prompt];
    for (const TokenId id : job.prompts[prompt]) {
      const size_t index = placed.size();
      placed.push_back({id, index == 0 ? nullptr : &piece.prompt_logprobs.at(index - 1), offset});
      // A tokenizer may have added a special token, or a space before a word.
      std::string_view bytes = tokenizer_.token_bytes(id);
      if (!rest.starts_with(bytes) && tokenizer_.is_special(id)) continue;
      if (bytes.starts_with(' ') && !rest.starts_with(bytes) && rest.starts_with(bytes.substr(1)))
        bytes.remove_prefix(1);
      offset += count_characters(bytes);
      rest.remove_prefix(std::min(bytes.size(), rest.size()));
    }
    return placed;
  }

  const Tokenizer& tokenizer_;
  std::vector<std::string> echoes_;
  std::optional<int> prompt_top_count_;
  std::vector<size_t> text_offsets_;
};

// Clients that share their code with chat send true or false.
std::optional<int> read_top_count(const JsonField& logprobs, int max_logprobs) {
  if (!logprobs.is_bool()) return logprobs.as_int(0, max_logprobs);
  return logprobs.unused() ? std::nullopt : std::optional(std::min(1, max_logprobs));
}

// Each field is a string or an array of ids.
std::vector<JsonField> split_prompts(const JsonField& field, int n) {
  if (field.is_string()) return {field};
  if (!field.is_array()) field.fail_type("a string, an array of token ids, or an array of those");
  if (field.size() == 0 || !(field.element(0).is_string() || field.element(0).is_array())) {
    return {field};
  }
  if (field.size() * n > kMaxChoices) {
    field.fail(
        fmt::format("has {} prompts and `n` is {}, but a request may have {} choices at most",
                    field.size(), n, kMaxChoices));
  }
  std::vector<JsonField> prompts;
  prompts.reserve(field.size());
  for (size_t index = 0; index < field.size(); ++index) prompts.push_back(field.element(index));
  return prompts;
}

}  // namespace

void answer_completion(const Call& call) {
  const Engine& engine = call.model.engine;
  const JsonField& body = call.body;
  check_fields(body, {shared_fields(), completion_fields(), kTextFields});
  const bool echo = body["echo"].as_bool().value_or(false);
  const EncodeOptions encoding{body["add_special_tokens"].as_bool().value_or(true)};
  Job job{.options = read_generation_options(body, call.model)};
  read_completion_options(body, call.model.settings.max_logprobs, job.options);
  Request& request = job.options.request;
  request.max_tokens = read_max_tokens(body["max_tokens"], echo ? 0 : 1, engine.max_model_len())
                           .value_or(std::min(kDefaultMaxTokens, engine.max_model_len()));
  request.logprobs = read_top_count(body["logprobs"], call.model.settings.max_logprobs);
  body["thinking_token_budget"].refuse_if_used();
  if (const auto format = read_answer_format(body, read_response_format(body["response_format"]))) {
    request.grammar = compile(*format, call.model);
  }
  const std::optional<int> prompt_top_count = request.prompt_logprobs;
  if (echo) request.prompt_logprobs = std::max(request.prompt_logprobs, request.logprobs);

  std::vector<std::string> echoes;
  for (const JsonField& field : split_prompts(body["prompt"].required(), job.options.n)) {
    const std::optional<std::string> text = field.is_string() ? field.as_string() : std::nullopt;
    std::vector<TokenId>& prompt = job.prompts.emplace_back(
        text ? engine.tokenizer().encode(*text, encoding) : field.as_token_ids());
    if (prompt.empty()) field.fail("must not be empty");
    const bool cut = truncate_prompt(prompt, job.options);
    // A prompt that does not fit is about to be refused, and its text could be huge.
    if (!echo || std::ssize(prompt) > engine.max_model_len()) continue;
    echoes.push_back(text && !cut ? *text : engine.tokenizer().decode(prompt));
  }
  auto format = std::make_unique<CompletionFormat>(call, job, std::move(echoes), prompt_top_count);
  generate(call, std::move(job), std::move(format));
}

}  // namespace octavo
