#include <sys/resource.h>

#include <csignal>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/curl_example.h"
#include "cli/terminal.h"
#include "engine/engine.h"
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

bool can_chat(const Engine& engine) {
  try {
    engine.chat_template();
    return true;
  } catch (const InputError& error) {
    log_warning("Chat requests will be refused. {}", error.what());
    return false;
  }
}

}  // namespace

void execute(const ServeCommand& command) {
  // A log that nobody reads any more must not end the server.
  std::signal(SIGPIPE, SIG_IGN);
  allow_many_descriptors();
  // First, so that a port in use is reported before a long download.
  HttpServer server(command.host, command.port);
  Engine engine(command.engine);

  std::vector<std::string> names = command.served_model_names;
  if (names.empty()) names.push_back(command.engine.model);
  Router router({engine, names, command.engine.model});
  const std::string example = curl_example(server.url(), names.front(), can_chat(engine));
  server.stop_on_signals();
  log_info("Serving {} at {}. Try:", names.front(), server.url());
  print(example + '\n');
  server.run(router);
  log_info("Stopped.");
}

}  // namespace octavo
