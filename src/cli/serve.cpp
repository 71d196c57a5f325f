#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <memory>

#include "base/log.h"
#include "base/machine.h"
#include "cli/commands.h"
#include "cli/curl_example.h"
#include "cli/served_models.h"
#include "cli/terminal.h"
#include "http/http_server.h"
#include "loader/run_on_ranks.h"
#include "server/gateway.h"
#include "server/router.h"

namespace octavo {
namespace {

// The usual soft limit of 1,024 is below the number of streams that a server may hold.
void allow_many_descriptors() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

EngineOptions engine_options(const ServeCommand& command) {
  EngineOptions options = command.engine;
  if (const std::optional<int> most = command.max_num_queued_reqs) {
    options.max_num_seqs = std::min(options.max_num_seqs, *most);
    options.max_waiting_requests = *most - options.max_num_seqs;
  }
  return options;
}

// Once the model is loaded. The KV cache may grow into half of what is left.
size_t default_request_memory_bytes() {
  return std::clamp<size_t>(available_memory_bytes() / 3, size_t{64} << 20, size_t{1} << 30);
}

AccessOptions access_options(const ServeCommand& command, const HttpServer& server) {
  AccessOptions options = command.access;
  options.allowed_hosts.push_back(command.host);
  // A server that is open to the network has names that only its operator knows.
  if (!server.is_loopback() && command.access.allowed_hosts.empty()) options.allowed_hosts = {"*"};
  return options;
}

bool can_chat(const Engine& engine) {
  try {
    engine.chat_template();
    return true;
  } catch (const InputError& error) {
    log_warning("Chat requests will be refused. {}", error.what());
    return false;
  }
}

std::string first_example(const std::string& url, const Catalog& catalog) {
  if (catalog.generators.empty()) {
    const ServedEmbedder& model = catalog.embedders.front();
    return curl_example(url, model.names.front(),
                        model.embedder.scores() ? ExampleKind::kRerank : ExampleKind::kEmbedding);
  }
  const ServedModel& model = catalog.generators.front();
  return curl_example(url, model.names.front(),
                      can_chat(model.engine) ? ExampleKind::kChat : ExampleKind::kCompletion);
}

// `options` are those of the first model, which alone may have ranks.
void serve(const ServeCommand& command, const EngineOptions& options) {
  allow_many_descriptors();
  // First, so that a port in use is reported before a long download.
  HttpServer server(command.host, command.port, command.limits);
  for (const std::string& note : command.notes) log_info("{}", note);
  std::vector<EngineOptions> all_options = {options};
  std::ranges::transform(command.each_model().subspan(1), std::back_inserter(all_options),
                         engine_options);
  const ServedModels models(command.each_model(), std::move(all_options));

  Router router(models.catalog());
  const auto budget = std::make_shared<MemoryBudget>(
      command.routes.memory_bytes.value_or(default_request_memory_bytes()));
  Metrics metrics(*budget);
  std::vector<std::string> names;
  for (const auto& [service, name, caches_prefixes] : models.members()) {
    metrics.add_model(service, name, caches_prefixes);
    service.on_failure([&] { server.drain(); });
    names.push_back(name);
  }
  Gateway gateway(router, Access(access_options(command, server)), metrics,
                  command.routes.root_path);
  server.set_observer([&](const HttpRecord& record) {
    gateway.count(record);
    if (!command.disable_access_log) gateway.log(record);
  });

  std::string example = first_example(server.url(), models.catalog());
  // The key itself stays out of terminals and logs.
  if (!command.access.api_keys.empty()) example += R"( -H "Authorization: Bearer $VLLM_API_KEY")";
  server.stop_on_signals();
  // The engine then fails the open requests, and their clients are told.
  const OnRankLoss on_rank_loss(options, [&] { server.drain(); });
  never_wait_for_stderr();
  log_info("Serving {} at {}. {}", fmt::join(names, ", "), server.url(),
           models.catalog().generators.empty() ? "Try:" : "Open that in a browser, or try:");
  if (command.on_ready) {
    command.on_ready(server.url());
  } else {
    print(example + '\n');
  }
  server.run(gateway, budget);
  // The exit status makes a supervisor restart the server.
  for (const ServedModels::Member& model : models.members()) {
    if (!model.service.healthy()) throw InputError(model.service.failure());
  }
}

}  // namespace

void execute(const ServeCommand& command) {
  // A log that nobody reads any more must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  run_on_ranks(engine_options(command.each_model().front()),
               [&](const EngineOptions& options) { serve(command, options); });
  log_info("Stopped.");
}

}  // namespace octavo
