#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "base/error.h"

namespace octavo {

// Says that the ranks can no longer work together, and why. Any thread may use it.
class Alarm {
 public:
  // Runs on the thread that raises the alarm, and must not use the alarm.
  using Handler = std::function<void(const std::string& reason)>;

  explicit Alarm(Handler handler) : handler_(std::move(handler)) {}

  // Gives the old one, which is then not running and will not be called.
  Handler replace_handler(Handler handler) {
    const std::lock_guard lock(mutex_);
    return std::exchange(handler_, std::move(handler));
  }

  // Only the first call counts, since later faults are its echoes.
  void raise(const std::string& reason) {
    const std::lock_guard lock(mutex_);
    if (raised_) return;
    reason_ = reason;
    raised_ = true;
    handler_(reason);
  }

  bool is_raised() const { return raised_; }

  void throw_if_raised() const {
    if (!raised_) return;
    // Waits for the handler, which may end the process with a message of its own.
    const std::lock_guard lock(mutex_);
    throw InputError(reason_);
  }

 private:
  mutable std::mutex mutex_;
  Handler handler_;
  std::string reason_;
  std::atomic<bool> raised_ = false;
};

}  // namespace octavo
