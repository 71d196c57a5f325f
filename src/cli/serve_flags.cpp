// The flags and variables of `vllm serve` that work.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <set>

#include "base/excerpt.h"
#include "base/strings.h"
#include "checkpoint/hub/hub_url.h"
#include "cli/command_flags.h"
#include "cli/flag_values.h"

namespace octavo {
namespace {

constexpr const char* kKeyVariable = "VLLM_API_KEY";
constexpr const char* kCacheVariable = "VLLM_CPU_KVCACHE_SPACE";

// No message shows the key.
std::string parse_api_key(const std::string& text) {
  if (text.empty() || !fits_a_header(text) || text.front() == ' ' || text.back() == ' ') {
    throw UsageError("must be printable ASCII, not empty, and with no space at either end");
  }
  return text;
}

std::string parse_host_name(const std::string& text) {
  if (text.empty() || text.find_first_of("/,[\" ") != std::string::npos) {
    refuse_value(text,
                 "names with spaces between them, such as llm.example.com or '*.example.com'");
  }
  return text;
}

std::string parse_media_host(const std::string& text) {
  if (text.empty() || text.find_first_of("/,*\" ") != std::string::npos ||
      (text.front() != '[' && text.find(':') != std::string::npos)) {
    refuse_value(text, "whole host names with spaces between them, such as images.example.com");
  }
  return lower_case(text);
}

std::string parse_root_path(std::string text) {
  if (!fits_a_header(text) || text.find_first_of("?#: ") != std::string::npos) {
    refuse_value(text, "a path such as /llm");
  }
  text.erase(text.find_last_not_of('/') + 1);
  return text.empty() || text.starts_with('/') ? text : '/' + text;
}

size_t parse_request_memory(const std::string& text) {
  const int64_t size_bytes = parse_size(text, kMaxCacheBytes);
  if (size_bytes < 1 << 20) refuse_value(text, "at least 1M");
  return size_bytes;
}

void add_listening_flags(FlagTable& table, ServeCommand& serve) {
  table.add("--host", "ADDRESS", "127.0.0.1 by default; 0.0.0.0 opens the server to the network",
            serve.host, parse_text);
  table.add("--port", "N", "8000 by default; 0 takes a free port", serve.port,
            [](const std::string& text) { return parse_in_range(text, 0, UINT16_MAX); });
  table.add("--root-path", "PATH", "What a proxy has before every path, such as /llm",
            serve.routes.root_path, parse_root_path);
  table.add("--shutdown-timeout", "SECONDS", "How long SIGTERM waits for open requests; 25",
            serve.limits.drain_time,
            [](const std::string& text) { return parse_seconds(text, 0); });
  table.add("--idle-timeout", "SECONDS", "How long a client may neither send nor read; 75",
            serve.limits.idle_time,
            [](const std::string& text) { return parse_seconds(text, 0.1); });
  table.add("--sse-keep-alive-interval", "SECONDS",
            "The silence after which a stream gets a sign of life; 10, or 0 for never",
            serve.limits.keep_alive_time,
            [](const std::string& text) { return parse_seconds(text, 0); });
  table.add("--request-memory-bytes", "SIZE",
            "The memory that all bodies and replies share; up to 1G", serve.routes.memory_bytes,
            parse_request_memory);
  table.add_switch("--disable-uvicorn-access-log", "Log no line for each request",
                   serve.disable_access_log);
}

void add_access_flags(FlagTable& table, AccessOptions& access) {
  table.start_group("Access");
  table.add_list("--api-key", "KEY", "Clients must send one of these; by default VLLM_API_KEY",
                 access.api_keys, parse_api_key);
  table.add_list("--allowed-hosts", "NAME", "Host names besides localhost, such as a proxy's",
                 access.allowed_hosts, parse_host_name);
  const auto add_json_list = [&](const char* name, const char* help, auto& list) {
    table.add_reader(Flag::Kind::kJson, name, "JSON", help,
                     [&list](const std::string& text) { list = parse_json_strings(text); });
  };
  add_json_list("--allowed-origins", "Sites whose pages may call the server; none by default",
                access.allowed_origins);
  add_json_list("--allowed-methods", "What those pages may do; all by default",
                access.allowed_methods);
  add_json_list("--allowed-headers", "What those pages may send; all by default",
                access.allowed_headers);
  table.add_switch("--allow-credentials", "Those pages may send cookies", access.allow_credentials);
}

void add_request_flags(FlagTable& table, ServeCommand& serve) {
  RouteSettings& routes = serve.routes;
  table.start_group("Requests");
  table.add_list("--served-model-name", "NAME", "The model's names in the API; by default MODEL",
                 serve.served_model_names, parse_text);
  table.add("--tool-call-parser", "NAME",
            "hermes, qwen3_xml, llama3_json, mistral, granite, gemma4 or olmo3; by default the "
            "template decides",
            routes.parsers.tools, tool_format_named);
  table.add("--reasoning-parser", "NAME",
            "qwen3, deepseek_r1, olmo3, gemma4 or mistral; by default the template decides",
            routes.parsers.reasoning, reasoning_format_named);
  table.add_reader(Flag::Kind::kJson, "--default-chat-template-kwargs", "JSON",
                   "Template variables that a request can replace", [&](const std::string& text) {
                     routes.default_chat_template_kwargs = parse_json_object(text);
                   });
  table.add("--max-logprobs", "N", "The most alternatives that a request may ask for; 20",
            routes.max_logprobs,
            [](const std::string& text) { return parse_in_range(text, 0, kMaxTopLogprobs); });
  table.add("--seed,--random-seed", "N", "Makes a run of requests without seeds repeatable",
            routes.seed,
            [](const std::string& text) { return parse_in_range(text, 0, INT64_MAX); });
}

void add_scheduling_flags(FlagTable& table, ServeCommand& serve) {
  EngineOptions& engine = serve.engine;
  table.add_switch("--enable-prefix-caching", "On by default; --no-enable-prefix-caching is off",
                   engine.enable_prefix_caching);
  table.add_reader(
      Flag::Kind::kSwitch, "--disable-radix-cache", "", "",
      [&](const std::string& text) { engine.enable_prefix_caching = !parse_switch(text); });
  table.add("--max-num-queued-reqs", "N", "With so many of one API key open, its next gets a 503",
            serve.max_num_queued_reqs, parse_count);
}

// Those that may differ between the models of one server.
void add_flags_of_one_model(FlagTable& table, ServeCommand& serve) {
  add_request_flags(table, serve);
  add_model_flags(table, serve.engine);
  add_scheduling_flags(table, serve);
  add_task_flags(table, serve.engine);
  add_image_flags(table, serve.engine);
  table.add_list("--allowed-media-domains", "HOST",
                 "Where images may be fetched from; by default nowhere",
                 serve.routes.allowed_media_domains, parse_media_host);
  add_unused_vllm_flags(table, serve.notes);
}

void check_distinct_names(const ServeCommand& serve) {
  std::set<std::string> taken;
  for (const ServeCommand& model : serve.each_model()) {
    const std::vector<std::string> own = model.model_names();
    std::vector<std::string> names;
    std::ranges::copy(std::set(own.begin(), own.end()), std::back_inserter(names));
    for (const AdapterSource& adapter : model.engine.adapters) names.push_back(adapter.name);
    for (const std::string& name : names) {
      if (taken.insert(name).second) continue;
      throw UsageError(fmt::format(
          "Two models or adapters have the name {}. Give each its own, in served-model-name "
          "or lora-modules.",
          quoted_excerpt(name)));
    }
  }
}

template <class Read>
void read_variable(const char* name, Read read) {
  const char* value = std::getenv(name);
  try {
    if (value != nullptr) read(value);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{} {}.", name, error.what()));
  }
}

std::string unused_variables() {
  std::set<std::string_view> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    if (name.starts_with("VLLM_") && name != kKeyVariable && name != kCacheVariable) {
      names.insert(name);
    }
  }
  std::string list;
  for (const std::string_view name : names) list.append(list.empty() ? "" : ", ").append(name);
  return list;
}

}  // namespace

void add_flags(FlagTable& table, ServeCommand& serve) {
  // The file is read before any reader runs.
  table.add_reader(Flag::Kind::kValue, "--config", "FILE",
                   "Flags in YAML, which may list several models; the command line wins",
                   parse_text);
  add_listening_flags(table, serve);
  add_access_flags(table, serve.access);
  add_flags_of_one_model(table, serve);
}

void read_listed_models(std::span<const ListedModel> listed, ServeCommand& serve) {
  if (!listed.empty() && !serve.engine.model.empty()) {
    throw UsageError("The config file lists `models`, so name no other model. Add it to the list.");
  }
  const ServeCommand shared = serve;
  for (const ListedModel& fill_in : listed) {
    ServeCommand& model = serve.models.emplace_back();
    FlagTable table;
    add_flags_of_one_model(table, model);
    model = shared;
    fill_in(table);
    table.read_values();
    resolve_hub_url(model.engine.model, model.engine.hub);
    serve.notes.insert(serve.notes.end(), model.notes.begin() + std::ssize(shared.notes),
                       model.notes.end());
    if (listed.size() > 1 && model.engine.tensor_parallel_size > 1) {
      throw UsageError("With tensor-parallel-size above 1, a server has only one model.");
    }
  }
  check_distinct_names(serve);
}

void read_environment(ServeCommand& serve) {
  // An empty one is refused: that is what a missing secret leaves, and it would open the server.
  if (serve.access.api_keys.empty()) {
    read_variable(kKeyVariable,
                  [&](const char* key) { serve.access.api_keys = {parse_api_key(key)}; });
  }
  if (!serve.engine.kv_cache_memory_bytes) {
    read_variable(kCacheVariable, [&](const char* text) {
      if (*text == '\0') return;
      constexpr double kGibibyte = 1 << 30;
      const double size = parse_number(text, 0, kMaxCacheBytes / kGibibyte) * kGibibyte;
      if (size > 0) serve.engine.kv_cache_memory_bytes = std::llround(size);
    });
  }
  if (const std::string names = unused_variables(); !names.empty()) {
    serve.notes.push_back(fmt::format("These variables have no effect on Octavo: {}.", names));
  }
}

}  // namespace octavo
