#include "cli/bench_server.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>

#include "base/error.h"
#include "base/log.h"
#include "base/printable.h"
#include "cli/commands.h"

namespace octavo {
namespace {

// The first line on `output` is the ready server's curl example, or else why it failed.
[[noreturn]] void serve_in_child(const EngineOptions& options, int output, pid_t parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent || ::dup2(output, STDOUT_FILENO) < 0) ::_exit(1);
  set_log_level(LogLevel::kWarning);
  try {
    execute(ServeCommand{.engine = options, .port = 0});
    ::_exit(0);
  } catch (const std::bad_alloc&) {
    std::puts("Out of memory. `octavo inspect` says how much the model needs.");
  } catch (const std::exception& error) {
    std::puts(escape_controls(error.what()).c_str());
  }
  std::fflush(stdout);
  ::_exit(1);
}

std::string read_line(int descriptor) {
  std::string line;
  for (char c = 0; ::read(descriptor, &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

}  // namespace

ChildServer::ChildServer(const EngineOptions& options) {
  const pid_t parent = ::getpid();
  std::array<int, 2> ends{};
  process_id_ = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (process_id_ < 0) throw_input_error("Cannot start the server: {}.", std::strerror(errno));
  if (process_id_ == 0) serve_in_child(options, ends[1], parent);
  ::close(ends[1]);
  const std::string line = read_line(ends[0]);
  ::close(ends[0]);

  constexpr std::string_view kReady = "curl '";
  if (!line.starts_with(kReady)) {
    stop();
    throw InputError(line.empty() ? "The server was killed while it loaded the model." : line);
  }
  url_ = line.substr(kReady.size(), line.find("/v1/") - kReady.size());
}

void ChildServer::stop() const {
  ::kill(process_id_, SIGTERM);
  ::waitpid(process_id_, nullptr, 0);
}

}  // namespace octavo
