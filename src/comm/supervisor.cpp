#include "comm/supervisor.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

namespace octavo {

Supervisor::Supervisor(std::vector<Member> members, Alarm& alarm)
    : members_(std::move(members)),
      alarm_(alarm),
      pmi_(static_cast<int>(members_.size())),
      thread_(&Supervisor::watch, this) {}

Supervisor::~Supervisor() {
  ending_ = true;
  // Wakes the thread.
  ::shutdown(members_.front().socket.number(), SHUT_RDWR);
  thread_.join();
  end_all();
}

void Supervisor::watch() {
  std::vector<pollfd> sockets;
  sockets.reserve(members_.size());
  for (const Member& member : members_) sockets.push_back({member.socket.number(), POLLIN, 0});
  while (true) {
    if (::poll(sockets.data(), sockets.size(), -1) < 0) continue;
    if (ending_) return;
    for (int rank = 0; rank < std::ssize(sockets); ++rank) {
      if (sockets[rank].revents == 0 || serve(rank)) continue;
      if (pmi_.has_finished(rank)) {
        sockets[rank].fd = -1;
        continue;
      }
      const std::string reason = fmt::format("Rank {} {}.", rank, end_process(rank));
      end_all();
      return alarm_.raise(reason);
    }
  }
}

// False if the rank will say no more.
bool Supervisor::serve(int rank) {
  std::array<char, 4096> block{};
  const ssize_t size = ::recv(members_[rank].socket.number(), block.data(), block.size(), 0);
  if (size <= 0) return size < 0 && errno == EINTR;
  std::string& text = members_[rank].unfinished_line;
  text.append(block.data(), size);
  for (size_t end = 0; (end = text.find('\n')) != std::string::npos; text.erase(0, end + 1)) {
    const auto replies = pmi_.answer(rank, std::string_view(text).substr(0, end));
    if (!replies) {
      members_[rank].gave_up = true;
      return false;
    }
    for (const auto& [to, line] : *replies) {
      ::send(members_[to].socket.number(), line.data(), line.size(), MSG_NOSIGNAL);
    }
  }
  return true;
}

// Says how it ended. A process that is already dying keeps its own status.
std::string Supervisor::end_process(int rank) {
  int status = 0;
  if (const pid_t process = std::exchange(members_[rank].process, 0); process != 0) {
    ::kill(process, SIGKILL);
    while (::waitpid(process, &status, 0) < 0 && errno == EINTR) {
    }
  }
  if (members_[rank].gave_up) return "was stopped by an error in MPI";
  if (!WIFSIGNALED(status)) return "has exited";
  return fmt::format("was ended by signal {} ({})", WTERMSIG(status),
                     ::strsignal(WTERMSIG(status)));
}

void Supervisor::end_all() {
  for (int rank = 0; rank < std::ssize(members_); ++rank) end_process(rank);
}

}  // namespace octavo
