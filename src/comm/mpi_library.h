#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>

#include "comm/alarm.h"
#include "comm/transport.h"

namespace octavo {

// The few calls of MPI that Octavo makes. None blocks between `start` and `finish`, since MPI
// waits by spinning, and for ever if a rank has died.
class MpiLibrary {
 public:
  // Messages of two channels never meet, and each channel may have a thread of its own.
  enum class Channel { kWork, kHeartbeat };

  struct World {
    int rank = 0;
    int count = 0;
  };

  virtual ~MpiLibrary() = default;

  virtual World start() = 0;
  // Calls `pause` for as long as the messages are under way. If that throws, or a connection fails,
  // which raises the alarm and throws, the library must not be used again.
  virtual void exchange(Channel channel, std::span<const Outgoing> sends,
                        std::span<const Incoming> receives, const std::function<void()>& pause) = 0;
  virtual void finish() = 0;

  // On the work channel. It spins briefly and then naps, leaving the core to ranks that have work.
  void exchange_work(std::span<const Outgoing> sends, std::span<const Incoming> receives);

 protected:
  explicit MpiLibrary(Alarm& alarm) : alarm_(alarm) {}
  Alarm& alarm() const { return alarm_; }

 private:
  Alarm& alarm_;
  std::chrono::steady_clock::time_point crowded_until_;
};

// Opens MPICH, or the library with its ABI that OCTAVO_MPI_LIBRARY names. Starts no thread. Throws
// an InputError that says what to install.
std::unique_ptr<MpiLibrary> open_mpi_library(Alarm& alarm);

}  // namespace octavo
