// The routes that generate nothing.
#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/excerpt.h"
#include "base/version.h"
#include "engine/engine.h"
#include "loader/model_text.h"
#include "server/chat_prompt.h"
#include "server/error_reply.h"
#include "server/openai/chat_body.h"
#include "server/reply_id.h"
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

void reply_with(const Call& call, const Json& json) {
  call.exchange->reply(json_reply(dump_json(json)));
}

std::vector<TokenId> encode_prompt_or_messages(const JsonField& body, const ServedModel& model) {
  if (body["prompt"].present() == body["messages"].present()) {
    body["prompt"].fail("or `messages` is required, but not both");
  }
  if (body["messages"].present()) {
    return encode_prompt(read_chat_body(body, model.settings), model).tokens;
  }
  return model.engine.tokenizer().encode(*body["prompt"].as_string(),
                                         {body["add_special_tokens"].as_bool().value_or(true)});
}

Json model_card(const ServedModel& model, const std::string& name) {
  Json card;
  card["id"] = name;
  card["object"] = "model";
  card["created"] = unix_time();
  card["owned_by"] = "octavo";
  card["root"] = model.root;
  card["parent"] = nullptr;
  card["max_model_len"] = model.engine.max_model_len();
  card["permission"] = Json::array();
  return card;
}

std::string percent_decoded(const std::string& text) {
  int size = 0;
  const std::unique_ptr<char, decltype(&::curl_free)> bytes(
      ::curl_easy_unescape(nullptr, text.c_str(), static_cast<int>(text.size()), &size),
      ::curl_free);
  if (!bytes) throw std::bad_alloc();
  return {bytes.get(), static_cast<size_t>(size)};
}

}  // namespace

void check_model_name(const std::string& name, const ServedModel& model) {
  if (std::ranges::count(model.names, name) > 0) return;
  throw ApiError(404,
                 fmt::format("The model {} does not exist. This server has {}.",
                             quoted_excerpt(name), dump_json(model.names)),
                 "model");
}

void answer_models(const Call& call) {
  Json list;
  list["object"] = "list";
  for (const std::string& name : call.model.names)
    list["data"].push_back(model_card(call.model, name));
  reply_with(call, list);
}

void answer_model(const Call& call) {
  const std::string name = percent_decoded(call.request.path.substr(kModelPath.size()));
  check_model_name(name, call.model);
  reply_with(call, model_card(call.model, name));
}

void answer_tokenize(const Call& call) {
  const Engine& engine = call.model.engine;
  const bool wants_names = call.body["return_token_strs"].as_bool().value_or(false);
  const std::vector<TokenId> tokens = encode_prompt_or_messages(call.body, call.model);
  if (wants_names) limit_spelled_tokens(call.body["return_token_strs"], tokens.size());
  Json names = wants_names ? Json::array() : Json();
  constexpr size_t kNameBytes = 256;
  // An id has up to six digits, and the text is copied as it grows and as it is sent.
  constexpr size_t kIdBytes = 20;
  Reservation memory = call.exchange->new_reservation();
  memory.resize(tokens.size() * (kIdBytes + (wants_names ? kNameBytes : 0)));
  if (wants_names) {
    for (const TokenId token : tokens) names.push_back(engine.tokenizer().token_name(token));
  }
  // As values of a Json, millions of ids would take several times as much.
  std::string reply =
      fmt::format(R"({{"count":{},"max_model_len":{},"token_strs":{},"tokens":[{}]}})",
                  tokens.size(), engine.max_model_len(), dump_json(names), fmt::join(tokens, ","));
  memory.clear();
  call.exchange->reply(json_reply(std::move(reply)));
}

void answer_detokenize(const Call& call) {
  const Engine& engine = call.model.engine;
  const JsonField field = call.body["tokens"].required();
  limit_spelled_tokens(field, field.size());
  const std::vector<TokenId> tokens = field.as_token_ids();
  const int id_count = std::max(engine.vocab_size(), engine.tokenizer().size());
  for (const TokenId token : tokens) {
    if (token >= id_count) {
      field.fail(fmt::format("has the id {}, but the largest is {}", token, id_count - 1));
    }
  }
  Json reply;
  reply["prompt"] = engine.tokenizer().decode(tokens);
  reply_with(call, reply);
}

void answer_tokenizer_info(const Call& call) {
  const TokenizerConfig& config = call.model.engine.text().tokenizer_config();
  Json reply;
  reply["tokenizer_class"] = "PreTrainedTokenizerFast";
  for (const auto& [name, token] : config.special_tokens) reply[name] = token;
  if (config.chat_template) reply["chat_template"] = config.chat_template->text;
  reply_with(call, reply);
}

void answer_health(const Call& call) {
  call.exchange->reply({.status = call.model.engine.healthy() ? 200 : 503});
}

void answer_version(const Call& call) {
  Json reply;
  reply["version"] = kVersion;
  reply_with(call, reply);
}

}  // namespace octavo
