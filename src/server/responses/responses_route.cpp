// POST /v1/responses, without stored state.
#include <nlohmann/json.hpp>

#include "server/block_format.h"
#include "server/chat_job.h"
#include "server/reasoning_signature.h"
#include "server/reply_id.h"
#include "server/responses/responses_request.h"

namespace octavo {
namespace {

using enum Segment::Kind;

Json new_response(const Call& call) {
  Json response = {{"id", reply_id(call, "resp_")},
                   {"object", "response"},
                   {"created_at", unix_time()},
                   {"model", call.model.names.front()},
                   {"status", "in_progress"},
                   {"output", Json::array()},
                   {"store", false},
                   {"tools", Json::array()},
                   {"tool_choice", "auto"}};
  for (const char* key : {"error", "incomplete_details", "usage"}) response[key] = nullptr;
  for (const char* key : {"instructions", "max_output_tokens", "metadata", "reasoning",
                          "temperature", "text", "top_p", "tools", "tool_choice"}) {
    if (!response.contains(key)) response[key] = nullptr;
    if (call.body[key].present()) response[key] = *call.body[key].as_json();
  }
  response["parallel_tool_calls"] = call.body["parallel_tool_calls"].as_bool().value_or(true);
  return response;
}

Json usage_json(const Usage& usage) {
  return {
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", usage.completion_tokens},
      {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
      {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

Json text_part(Segment::Kind kind, const std::string& text) {
  if (kind == kReasoning) return {{"type", "reasoning_text"}, {"text", text}};
  return {{"type", "output_text"}, {"text", text}, {"annotations", Json::array()}};
}

// A model that names its one argument wrongly still gets an answer from the tool.
std::string custom_input(const std::string& arguments) {
  const Json input = parse_json(arguments, "arguments").value("input", Json());
  return input.is_string() ? input.get<std::string>() : arguments;
}

Json new_call(const DeclaredTool& tool) {
  if (tool.kind == DeclaredTool::Kind::kSearch) {
    return {{"id", random_id("tsc_")},
            {"type", "tool_search_call"},
            {"call_id", random_id("call_")},
            {"execution", "client"},
            {"arguments", Json::object()}};
  }
  const bool is_custom = tool.kind == DeclaredTool::Kind::kCustom;
  Json call = {{"id", random_id(is_custom ? "ctc_" : "fc_")},
               {"type", is_custom ? "custom_tool_call" : "function_call"},
               {"call_id", random_id("call_")},
               {"name", tool.name},
               {is_custom ? "input" : "arguments", ""}};
  if (!tool.name_space.empty()) call["namespace"] = tool.name_space;
  return call;
}

class ResponseFormat final : public BlockFormat {
 public:
  ResponseFormat(const Call& call, DeclaredTools tools)
      : response_(new_response(call)),
        tools_(std::move(tools)),
        packs_reasoning_(includes(call.body, "reasoning.encrypted_content")) {}

  // Codex's idle timer runs on through comments.
  std::string keep_alive_events() override {
    if (sequence_number_ == 0) {
      start({});
    } else {
      emit("in_progress", {{"response", response_}});
    }
    return take_events();
  }

  std::string closing_events(const Job& /*job*/, Usage /*usage*/) override {
    emit(response_["status"].get<std::string>(), {{"response", response_}});
    return take_events();
  }

  std::string error_events(const ApiError& error) override {
    start({});
    response_["status"] = "failed";
    // Codex sends the request again after a server's error.
    response_["error"] = {{"code", error.status() == 400 ? "invalid_prompt" : "server_error"},
                          {"message", error.what()}};
    emit("failed", {{"response", response_}});
    return take_events();
  }

 private:
  void start(const Usage& /*usage*/) override {
    if (sequence_number_ > 0) return;
    for (const char* name : {"created", "in_progress"}) emit(name, {{"response", response_}});
  }

  void open_block(const Segment& segment) override {
    response_["output"].push_back(new_item(segment));
    item()["status"] = "in_progress";
    emit("output_item.added", {{"output_index", index()}, {"item", item()}});
    if (segment.kind == kCall) return;
    emit_for_item("content_part.added", segment, {{"part", text_part(segment.kind, "")}});
  }

  void extend_block(const Segment& segment) override {
    // The input of those two is known only once their arguments are whole.
    if (!is_search() && !is_custom()) emit_text(".delta", segment, "delta");
  }

  void close_block(const Segment& block, bool was_cut) override {
    if (block.is_unfinished) {
      if (!is_search() && !is_custom()) item()["arguments"] = block.text;
    } else if (is_search()) {
      item()["arguments"] = parse_json(block.text, "arguments");
    } else if (block.kind == kCall) {
      const char* key = is_custom() ? "input" : "arguments";
      if (is_custom()) emit_text(".delta", block, "delta");
      item()[key] = text_of(block);
      emit_text(".done", block, key, {{"name", item()["name"]}});
    } else {
      emit_text(".done", block, "text");
      const Json& part = item()["content"].emplace_back(text_part(block.kind, block.text));
      emit_for_item("content_part.done", block, {{"part", part}});
    }
    if (block.kind == kReasoning && packs_reasoning_) {
      item()["encrypted_content"] = pack_reasoning(block.text);
    }
    item()["status"] = was_cut || block.is_unfinished ? "incomplete" : "completed";
    emit("output_item.done", {{"output_index", index()}, {"item", item()}});
  }

  void finish(const Piece& last) override {
    const bool was_cut = last.finish_reason == FinishReason::kLength;
    response_["status"] = was_cut ? "incomplete" : "completed";
    if (was_cut) response_["incomplete_details"]["reason"] = "max_output_tokens";
    response_["usage"] = usage_json(last.usage);
  }

  const Json& reply() const override { return response_; }

  Json new_item(const Segment& segment) const {
    if (segment.kind == kReasoning) {
      return {{"id", random_id("rs_")},
              {"type", "reasoning"},
              {"summary", Json::array()},
              {"content", Json::array()}};
    }
    if (segment.kind == kContent) {
      return {{"id", random_id("msg_")},
              {"type", "message"},
              {"role", "assistant"},
              {"content", Json::array()}};
    }
    const auto found = tools_.find(segment.name);
    return new_call(found != tools_.end() ? found->second : DeclaredTool{segment.name});
  }

  Json& item() { return response_["output"].back(); }
  size_t index() const { return response_["output"].size() - 1; }
  bool is_custom() { return item()["type"] == "custom_tool_call"; }
  bool is_search() { return item()["type"] == "tool_search_call"; }

  std::string text_of(const Segment& segment) {
    return is_custom() ? custom_input(segment.text) : segment.text;
  }

  void emit_text(const char* step, const Segment& segment, const char* key, Json fields = {}) {
    fields[key] = text_of(segment);
    std::string name = is_custom() ? "custom_tool_call_input" : "function_call_arguments";
    if (segment.kind != kCall) name = segment.kind == kContent ? "output_text" : "reasoning_text";
    if (segment.kind == kContent) fields["logprobs"] = Json::array();
    emit_for_item(name + step, segment, std::move(fields));
  }

  void emit_for_item(std::string_view name, const Segment& segment, Json fields) {
    fields["item_id"] = item()["id"];
    fields["output_index"] = index();
    if (segment.kind != kCall) fields["content_index"] = 0;
    emit(name, fields);
  }

  void emit(std::string_view name, const Json& fields) {
    Json event = {{"type", fmt::format("response.{}", name)},
                  {"sequence_number", sequence_number_++}};
    event.update(fields);
    send(event);
  }

  Json response_;
  DeclaredTools tools_;
  // Some clients return reasoning only in this form.
  bool packs_reasoning_;
  size_t sequence_number_ = 0;
};

}  // namespace

void answer_response(const Call& call) {
  DeclaredTools tools;
  ChatRequest chat = read_responses_body(call.body, call.model, tools);
  Job job = make_chat_job(std::move(chat), read_generation_options(call.body, call.model),
                          call.body["max_output_tokens"], call.model);
  generate(call, std::move(job), std::make_unique<ResponseFormat>(call, std::move(tools)));
}

}  // namespace octavo
