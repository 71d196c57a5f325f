#include "bench/client.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

namespace octavo::bench {
namespace {

constexpr int kMaxTokenCount = 1 << 28;
constexpr const char* kCompletions = "/v1/completions";

int usage_of(const Settings& reply, std::string_view key) {
  const std::optional<Settings> usage = reply.object("usage");
  if (!usage || !usage->has(key)) reply.refuse("usage", fmt::format("It must hold {}.", key));
  return *usage->integer(key, 0, kMaxTokenCount);
}

void read_model_card(Connection& connection, Target& target) {
  const std::vector<Settings> cards = connection.get("/v1/models").objects("data");
  for (const Settings& card : cards) {
    const std::string id = card.text("id").value_or("");
    if (target.model.empty()) target.model = id;
    if (id != target.model) continue;
    target.engine_name = target.endpoint.quote(card.text("owned_by").value_or(""));
    if (!target.context_tokens) target.context_tokens = card.integer("max_model_len", 1, INT32_MAX);
  }
  if (target.model.empty()) {
    throw_input_error("{} lists no model. Name one, as in `octavo bench MODEL --url URL`.",
                      target.endpoint.origin());
  }
}

// For routes outside OpenAI's API, where anything at all may come back.
template <class Ask>
auto if_offered(Ask ask) -> decltype(ask()) {
  try {
    return ask();
  } catch (const InputError&) {
    return {};
  }
}

Json completion_body(const Target& target, const std::string& prompt, int max_tokens) {
  return {
      {"model", target.model}, {"prompt", prompt}, {"max_tokens", max_tokens}, {"temperature", 0}};
}

// The chunks of one stream that hold tokens.
struct Chunks {
  std::vector<Clock::time_point> times;
  std::string first_text;
  size_t first_ids = 0;

  void add(const Settings& event, Clock::time_point arrived) {
    for (const Settings& choice : event.objects("choices")) {
      if (!choice.is_set("text") && !choice.is_set("token_ids")) continue;
      if (times.empty()) {
        first_text = choice.text("text").value_or("");
        first_ids = choice.integers("token_ids", 0, INT32_MAX).size();
      }
      times.push_back(arrived);
    }
  }
};

int count_first_chunk(Client& client, const Chunks& chunks, int output_tokens) {
  if (chunks.first_ids > 0) return static_cast<int>(chunks.first_ids);
  // Each later chunk holds at least one token.
  const int most = output_tokens - static_cast<int>(chunks.times.size() - 1);
  if (most <= 1) return 1;
  const int added_in_front = client.count_tokens(".") - 1;
  return std::clamp(client.count_tokens(chunks.first_text) - added_in_front, 1, most);
}

}  // namespace

double count_drafts(const Endpoint& endpoint) try {
  std::istringstream lines(Connection(endpoint).fetch("/metrics", nullptr));
  double drafts = 0;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("vllm:spec_decode_num_draft_tokens_total")) continue;
    drafts += std::strtod(line.c_str() + line.rfind(' ') + 1, nullptr);
  }
  return drafts;
} catch (const InputError&) {
  return 0;
}

Target discover(Target given) {
  Target target = std::move(given);
  Connection connection(target.endpoint);
  try {
    read_model_card(connection, target);
  } catch (const Refusal& refusal) {
    if (target.model.empty() || refusal.blames_the_key()) throw;
  }
  target.engine_version = target.endpoint.quote(
      if_offered([&] { return connection.get("/version").text("version").value_or(""); }));
  for (const Counting counting : {Counting::kVllmRoute, Counting::kLlamaCppRoute}) {
    target.counting = counting;
    if (if_offered([&] { return Client(target).count_tokens("a"); }) > 0) return target;
  }
  target.counting = Counting::kUsage;
  return target;
}

int Client::count_tokens(const std::string& text) {
  if (target_.counting == Counting::kUsage) {
    return usage_of(connection_.post(kCompletions, completion_body(target_, text, 1)),
                    "prompt_tokens");
  }
  const Json body = target_.counting == Counting::kVllmRoute
                        ? Json{{"model", target_.model}, {"prompt", text}}
                        : Json{{"content", text}, {"add_special", true}};
  return static_cast<int>(
      connection_.post("/tokenize", body).integers("tokens", 0, INT32_MAX).size());
}

StreamTiming Client::stream(const std::string& prompt, int max_tokens) {
  Json body = completion_body(target_, prompt, max_tokens);
  body["ignore_eos"] = true;
  body["stream"] = true;
  body["stream_options"]["include_usage"] = true;
  // Random weights choose tokens that have no text.
  if (target_.engine_name == "octavo") body["return_token_ids"] = true;

  Chunks chunks;
  std::optional<Settings> with_usage;
  const Clock::time_point sent =
      connection_.stream(kCompletions, body, [&](const Settings& event, Clock::time_point arrived) {
        constexpr size_t kMaxChunksPerToken = 64;
        chunks.add(event, arrived);
        if (event.has("usage")) with_usage = event;
        if (chunks.times.size() > kMaxChunksPerToken * max_tokens) {
          throw_input_error("The server's stream does not end at max_tokens.");
        }
      });
  const Clock::time_point ended = Clock::now();
  if (chunks.times.empty()) throw_input_error("The server streamed no text from {}.", kCompletions);
  if (!with_usage) {
    throw_input_error(
        "The server's stream ended without `usage`. It must support stream_options.include_usage.");
  }

  StreamTiming timing{.prompt_tokens = usage_of(*with_usage, "prompt_tokens"),
                      .output_tokens = usage_of(*with_usage, "completion_tokens"),
                      .sent = sent,
                      .first_chunk_s = seconds_between(sent, chunks.times.front()),
                      .end_s = seconds_between(sent, ended)};
  if (const auto details = with_usage->object("usage")->object("prompt_tokens_details")) {
    timing.cached_tokens = details->integer("cached_tokens", 0, timing.prompt_tokens);
  }
  for (size_t i = 1; i < chunks.times.size(); ++i) {
    timing.gaps_s.push_back(seconds_between(chunks.times[i - 1], chunks.times[i]));
  }
  timing.first_chunk_tokens = count_first_chunk(*this, chunks, timing.output_tokens);
  return timing;
}

ChatReply Client::chat(const std::string& question, int max_tokens) {
  Json body = {{"model", target_.model},
               {"max_tokens", max_tokens},
               {"temperature", 0},
               {"top_p", 1},
               {"seed", 1}};
  body["messages"][0] = {{"role", "user"}, {"content", question}};
  body["chat_template_kwargs"]["enable_thinking"] = false;
  const Settings reply = connection_.post("/v1/chat/completions", body);
  const std::vector<Settings> choices = reply.objects("choices");
  if (choices.empty() || !choices.front().has("message")) {
    reply.refuse("choices", "It must hold a message.");
  }
  return {choices.front().object("message")->text("content").value_or(""),
          usage_of(reply, "prompt_tokens")};
}

}  // namespace octavo::bench
