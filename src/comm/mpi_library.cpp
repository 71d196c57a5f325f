#include "comm/mpi_library.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace octavo {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Clock::duration kSpinTime = std::chrono::microseconds(500);
// A nap makes a wait longer by at most this share of itself.
constexpr int kWaitPerNap = 16;
constexpr Clock::duration kLongestNap = std::chrono::milliseconds(10);

// What to do between polls. A message moves only while both ends poll, a piece at a time, so polls
// come in bursts that are about long enough to copy it.
class Backoff {
 public:
  explicit Backoff(size_t message_bytes)
      : burst_(std::chrono::nanoseconds(message_bytes / 8)),
        spin_end_(burst_start_ + kSpinTime + 8 * burst_) {}

  void pause() {
    const Clock::time_point now = Clock::now();
    if (now - burst_start_ < burst_) return;
    if (now < spin_end_) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min((now - spin_end_) / kWaitPerNap, kLongestNap));
    }
    burst_start_ = Clock::now();
  }

 private:
  Clock::time_point burst_start_ = Clock::now();
  Clock::duration burst_;
  Clock::time_point spin_end_;
};

}  // namespace

void MpiLibrary::exchange_work(std::span<const Outgoing> sends,
                               std::span<const Incoming> receives) {
  size_t bytes = 0;
  for (const Outgoing& message : sends) bytes += message.bytes.size();
  for (const Incoming& message : receives) bytes += message.bytes.size();
  Backoff backoff(bytes);
  exchange(Channel::kWork, sends, receives, [&backoff] { backoff.pause(); });
}

}  // namespace octavo
