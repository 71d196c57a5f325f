#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/curl_example.h"
#include "cli/terminal.h"
#include "engine/engine.h"
#include "engine/run_on_ranks.h"
#include "server/gateway.h"
#include "server/http_server.h"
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

bool can_chat(const Engine& engine) {
  try {
    engine.chat_template();
    return true;
  } catch (const InputError& error) {
    log_warning("Chat requests will be refused. {}", error.what());
    return false;
  }
}

void serve(const ServeCommand& command, const EngineOptions& options) {
  allow_many_descriptors();
  // First, so that a port in use is reported before a long download.
  HttpServer server(command.host, command.port, command.limits);
  for (const std::string& note : command.notes) log_info("{}", note);
  Engine engine(options);

  std::vector<std::string> names = command.served_model_names;
  if (names.empty()) names.push_back(command.engine.model);
  Router router({engine, names, command.engine.model, command.routes});
  Metrics metrics(engine, options, names.front());
  Gateway gateway(router, Access(command.access), metrics);
  server.set_observer([&](const HttpRecord& record) {
    gateway.count(record);
    if (!command.disable_access_log) log_request(record);
  });

  std::string example = curl_example(server.url(), names.front(), can_chat(engine));
  // The key itself stays out of terminals and logs.
  if (!command.access.api_keys.empty()) example += R"( -H "Authorization: Bearer $VLLM_API_KEY")";
  server.stop_on_signals();
  // The engine then fails the open requests, and their clients are told.
  const OnRankLoss on_rank_loss(options, [&] { server.drain(); });
  log_info("Serving {} at {}. Open that in a browser, or try:", names.front(), server.url());
  print(example + '\n');
  server.run(gateway);
}

}  // namespace

void execute(const ServeCommand& command) {
  // A log that nobody reads any more must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  run_on_ranks(engine_options(command),
               [&](const EngineOptions& options) { serve(command, options); });
  log_info("Stopped.");
}

}  // namespace octavo
