#include "comm/parent_process.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "base/error.h"

namespace octavo {
namespace {

constexpr int kFinishedSignal = SIGUSR2;

// `signals` are blocked, and so is kFinishedSignal.
[[noreturn]] void stand_in_for(pid_t child, const sigset_t& signals) {
  ::prctl(PR_SET_NAME, "rank0-stand-in");
  int status = 0;
  for (int signal = 0; ::waitpid(child, &status, WNOHANG) == 0;) {
    if (::sigwait(&signals, &signal) == 0 && signal != SIGCHLD) ::kill(child, signal);
  }
  sigset_t pending{};
  ::sigpending(&pending);
  if (WIFSIGNALED(status) || ::sigismember(&pending, kFinishedSignal) == 0) end_all_ranks();
  std::_Exit(WEXITSTATUS(status));
}

}  // namespace

void signal_at_death_of(pid_t parent, int signal) {
  ::prctl(PR_SET_PDEATHSIG, signal);
  if (::getppid() != parent) std::raise(signal);
}

void end_all_ranks() {
  std::raise(SIGKILL);
  std::abort();
}

pid_t leave_stand_in() {
  // If it were ignored, the child's status would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals{};
  sigset_t blocked_before{};
  ::sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM}) ::sigaddset(&signals, signal);
  sigset_t blocked = signals;
  ::sigaddset(&blocked, kFinishedSignal);
  ::sigprocmask(SIG_BLOCK, &blocked, &blocked_before);

  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw_input_error("Cannot start rank 0: {}.", std::strerror(errno));
  if (child > 0) stand_in_for(child, signals);
  signal_at_death_of(parent, SIGKILL);
  ::setpgid(0, 0);
  ::sigprocmask(SIG_SETMASK, &blocked_before, nullptr);
  return parent;
}

void release_stand_in(pid_t stand_in) { ::kill(stand_in, kFinishedSignal); }

}  // namespace octavo
