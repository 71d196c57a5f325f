// Ranks on one machine, which the first of them starts.
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>

#include "comm/mpi_library.h"
#include "comm/parent_process.h"
#include "comm/start_ranks.h"
#include "comm/supervisor.h"

namespace octavo {
namespace {

int checked(int result) {
  if (result >= 0) return result;
  throw_input_error("Cannot start the ranks: {}. Lower --tensor-parallel-size.",
                    std::strerror(errno));
}

class ForkedRanks final : public Transport {
 public:
  ForkedRanks(int count, Alarm& alarm) : count_(count), mpi_(open_mpi_library(alarm)) {
    std::vector<Supervisor::Member> members(count);
    Descriptor own_socket = connect(members.front());
    const pid_t parent = ::getpid();
    for (int rank = 1; rank < count && rank_ == 0; ++rank) {
      Descriptor socket = connect(members[rank]);
      bells_.emplace_back(checked(::eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC)));
      members[rank].process = checked(::fork());
      if (members[rank].process != 0) continue;
      signal_at_death_of(parent, SIGKILL);
      rank_ = rank;
      own_socket = std::move(socket);
      ::prctl(PR_SET_NAME, fmt::format("octavo-rank{}", rank).c_str());
    }
    describe_launch(own_socket.release());
    if (rank_ == 0) supervisor_.emplace(std::move(members), alarm);
    members.clear();
    if (mpi_->start().count != count) {
      throw_input_error(
          "This build of MPICH does not speak PMI-1, so Octavo cannot start ranks with it. Use "
          "Debian's, or start them with its own launcher.");
    }
  }

  int rank() const override { return rank_; }
  int count() const override { return count_; }

  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    mpi_->exchange_work(sends, receives);
  }

  void wake_followers() override {
    if (rank_ == 0) {
      for (const Descriptor& bell : bells_) ::eventfd_write(bell.number(), 1);
      return;
    }
    eventfd_t rings = 0;
    while (::eventfd_read(bells_[rank_ - 1].number(), &rings) != 0 && errno == EINTR) {
    }
  }

  void finish() override { mpi_->finish(); }

 private:
  // Gives the rank's end.
  static Descriptor connect(Supervisor::Member& member) {
    std::array<int, 2> ends{};
    checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
    member.socket = Descriptor(ends[0]);
    return Descriptor(ends[1]);
  }

  // The socket stays open for as long as the process lives.
  void describe_launch(int socket) const {
    ::setenv("PMI_FD", std::to_string(socket).c_str(), 1);
    ::setenv("PMI_RANK", std::to_string(rank_).c_str(), 1);
    ::setenv("PMI_SIZE", std::to_string(count_).c_str(), 1);
    // Shared memory only: no port is opened, and no rank reads the memory of one that may be dead.
    ::setenv("UCX_TLS", "self,posix", 0);
    // That leaves a handshake before long messages nothing to gain.
    ::setenv("UCX_RNDV_THRESH", "inf", 0);
  }

  int rank_ = 0;
  int count_;
  std::unique_ptr<MpiLibrary> mpi_;
  // One for each rank above 0, which sleeps on it.
  std::vector<Descriptor> bells_;
  std::optional<Supervisor> supervisor_;
};

}  // namespace

std::unique_ptr<Transport> fork_ranks(int count, Alarm& alarm) {
  return std::make_unique<ForkedRanks>(count, alarm);
}

}  // namespace octavo
