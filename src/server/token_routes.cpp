// The routes that turn text into tokens, and back.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "embed/embedder.h"
#include "engine/engine.h"
#include "loader/model_text.h"
#include "server/chat_prompt.h"
#include "server/error_reply.h"
#include "server/openai/chat_body.h"
#include "server/route.h"
#include "text/tokenizer.h"

namespace octavo {
namespace {

// A token's text can be fifty times the size of its id.
void limit_spelled_tokens(const JsonField& field, size_t count) {
  constexpr size_t kMaxTokens = size_t{1} << 20;
  if (count <= kMaxTokens) return;
  field.fail(fmt::format("is limited to {} tokens, but there are {}", kMaxTokens, count));
}

bool adds_special_tokens(const JsonField& body) {
  return body["add_special_tokens"].as_bool().value_or(true);
}

std::vector<TokenId> encode_prompt_or_messages(const JsonField& body, const ServedModel& model) {
  if (body["prompt"].present() == body["messages"].present()) {
    body["prompt"].fail("or `messages` is required, but not both");
  }
  if (body["messages"].present()) return encode_prompt(read_chat_body(body, model), model).tokens;
  return model.engine.tokenizer().encode(*body["prompt"].as_string(), {adds_special_tokens(body)});
}

std::vector<TokenId> encode_for_embedder(const JsonField& body, const EmbedderText& text) {
  body["messages"].refuse_if_used();
  std::vector<TokenId> tokens = text.encode(body["prompt"].required_string());
  if (!adds_special_tokens(body)) return tokens;
  const TextFrame& frame = text.frame();
  tokens.insert(tokens.begin(), frame.before.begin(), frame.before.end());
  tokens.insert(tokens.end(), frame.after.begin(), frame.after.end());
  return tokens;
}

// Null unless the request is for an embedder.
const EmbedderText* find_embedder_text(const Asked& asked) {
  const std::string name = asked.model_name();
  if (!asked.catalog.is_embedder(name)) return nullptr;
  return &asked.catalog.for_scores(name).embedder.text();
}

template <class Speller>
void reply_with_tokens(const Asked& asked, std::span<const TokenId> tokens, const Speller& speller,
                       int max_model_len) {
  const bool wants_names = asked.body["return_token_strs"].as_bool().value_or(false);
  if (wants_names) limit_spelled_tokens(asked.body["return_token_strs"], tokens.size());
  Json names = wants_names ? Json::array() : Json();
  constexpr size_t kNameBytes = 256;
  // An id has up to six digits, and the text is copied as it grows and as it is sent.
  constexpr size_t kIdBytes = 20;
  Reservation memory = asked.exchange->new_reservation();
  memory.resize(tokens.size() * (kIdBytes + (wants_names ? kNameBytes : 0)));
  if (wants_names) {
    for (const TokenId token : tokens) names.push_back(speller.token_name(token));
  }
  // As values of a Json, millions of ids would take several times as much.
  std::string reply =
      fmt::format(R"({{"count":{},"max_model_len":{},"token_strs":{},"tokens":[{}]}})",
                  tokens.size(), max_model_len, dump_json(names), fmt::join(tokens, ","));
  memory.clear();
  asked.exchange->reply(json_reply(std::move(reply)));
}

template <class Speller>
void reply_with_text(const Asked& asked, const Speller& speller, int id_count) {
  const JsonField field = asked.body["tokens"].required();
  limit_spelled_tokens(field, field.size());
  const std::vector<TokenId> tokens = field.as_token_ids();
  for (const TokenId token : tokens) {
    if (token >= id_count) {
      field.fail(fmt::format("has the id {}, but the largest is {}", token, id_count - 1));
    }
  }
  asked.exchange->reply(json_reply(dump_json({{"prompt", speller.decode(tokens)}})));
}

}  // namespace

void answer_tokenize(const Asked& asked) {
  if (const EmbedderText* text = find_embedder_text(asked)) {
    return reply_with_tokens(asked, encode_for_embedder(asked.body, *text), *text,
                             text->max_tokens());
  }
  const ServedModel& model = asked.catalog.generator(asked.model_name());
  reply_with_tokens(asked, encode_prompt_or_messages(asked.body, model), model.engine.tokenizer(),
                    model.engine.max_model_len());
}

void answer_detokenize(const Asked& asked) {
  if (const EmbedderText* text = find_embedder_text(asked))
    return reply_with_text(asked, *text, text->vocab_size());
  const Engine& engine = asked.catalog.generator(asked.model_name()).engine;
  reply_with_text(asked, engine.tokenizer(),
                  std::max(engine.vocab_size(), engine.tokenizer().size()));
}

void answer_tokenizer_info(const Call& call) {
  const TokenizerConfig& config = call.model.engine.text().tokenizer_config();
  Json reply;
  reply["tokenizer_class"] = "PreTrainedTokenizerFast";
  for (const auto& [name, token] : config.special_tokens) reply[name] = token;
  if (config.chat_template) reply["chat_template"] = config.chat_template->text;
  call.exchange->reply(json_reply(dump_json(reply)));
}

}  // namespace octavo
