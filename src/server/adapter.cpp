#include "server/adapter.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace octavo {

Json copy_shared_fields(const JsonField& body) {
  Json chat = Json::object();
  for (const char* key : {"allowed_token_ids",
                          "bad_words",
                          "cache_salt",
                          "chat_template",
                          "chat_template_kwargs",
                          "frequency_penalty",
                          "ignore_eos",
                          "include_reasoning",
                          "include_stop_str_in_output",
                          "kv_transfer_params",
                          "logit_bias",
                          "min_p",
                          "min_tokens",
                          "presence_penalty",
                          "repetition_penalty",
                          "seed",
                          "skip_special_tokens",
                          "stop",
                          "stop_token_ids",
                          "stream",
                          "structured_outputs",
                          "temperature",
                          "thinking_token_budget",
                          "top_k",
                          "top_p"}) {
    copy_field(body[key], chat, key);
  }
  return chat;
}

void copy_field(const JsonField& field, Json& object, const char* key) {
  if (field.present()) object[key] = *field.as_json();
}

Json chat_message(std::string_view role, std::string content) {
  return {{"role", role}, {"content", std::move(content)}};
}

Json chat_tool_call(const JsonField& id, std::string name, Json arguments) {
  Json call;
  call["id"] = id.required_string();
  call["function"]["name"] = std::move(name);
  call["function"]["arguments"] = std::move(arguments);
  return call;
}

Json chat_tool(const JsonField& tool, std::string name, const JsonField& parameters) {
  if (tool["name"].unused()) tool["name"].fail("must not be empty");
  Json function = {{"name", std::move(name)}};
  if (const auto text = tool["description"].as_string()) function["description"] = *text;
  if (const Json* schema = parameters.as_object()) function["parameters"] = *schema;
  return {{"function", std::move(function)}};
}

Json named_tool_choice(std::string name) {
  Json choice;
  choice["function"]["name"] = std::move(name);
  return choice;
}

Json chat_response_format(const JsonField& format) {
  if (!format.present()) return {};
  Json chat = {{"type", format["type"].required_string()}};
  if (chat["type"] == "json_schema") {
    chat["json_schema"]["schema"] = *format["schema"].required().as_object();
  }
  return chat;
}

void rename_field(const RequestError& error, std::span<const FieldName> names) {
  for (const auto& [in_chat, own] : names) {
    const std::string& param = error.param();
    if (param.substr(0, param.find_first_of(".[")) != in_chat) continue;
    std::string message = error.what();
    const size_t at = message.find(in_chat);
    if (at != std::string::npos) message.replace(at, in_chat.size(), own);
    throw RequestError(fmt::format("{}{}", own, param.substr(in_chat.size())), message);
  }
  throw error;
}

std::string BlockFormat::whole(const Job& job, std::span<const Piece> choices, Usage /*usage*/) {
  events(job, choices.front());
  return dump_json(reply());
}

std::string BlockFormat::events(const Job& /*job*/, const Piece& piece) {
  if (piece.earlier_tokens == 0) start(piece.usage);
  for (const Segment& segment : piece.segments) {
    if (open_block_ && open_block_->kind == segment.kind) {
      open_block_->text += segment.text;
    } else {
      end_open_block(false);
      open_block(open_block_.emplace(segment));
    }
    extend_block(segment);
    if (segment.kind == Segment::Kind::kCall) end_open_block(false);
  }
  if (piece.finish_reason) {
    end_open_block(piece.finish_reason == FinishReason::kLength);
    finish(piece);
  }
  return take_events();
}

void BlockFormat::end_open_block(bool was_cut) {
  if (open_block_) close_block(*std::exchange(open_block_, std::nullopt), was_cut);
}

void BlockFormat::send(const Json& event) {
  events_ +=
      fmt::format("event: {}\ndata: {}\n\n", event.at("type").get<std::string>(), dump_json(event));
}

std::string BlockFormat::take_events() { return std::exchange(events_, {}); }

}  // namespace octavo
