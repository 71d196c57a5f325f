#include "base/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/log.h"
#include "base/printable.h"

namespace octavo {

Progress::Progress(std::string label, uint64_t total_bytes)
    : label_(std::move(label)), total_bytes_(total_bytes), on_terminal_(::isatty(STDERR_FILENO)) {}

Progress::~Progress() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
}

void Progress::update(uint64_t done_bytes) {
  using namespace std::chrono_literals;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_shown_ < (on_terminal_ ? 100ms : 5000ms) || total_bytes_ == 0) return;
  last_shown_ = now;

  const double share =
      std::min(1.0, static_cast<double>(done_bytes) / static_cast<double>(total_bytes_));
  const std::string amount = fmt::format("{:3.0f}% of {}", 100 * share, format_bytes(total_bytes_));
  if (!on_terminal_) {
    log_info("{}: {}", label_, amount);
    return;
  }
  // The line must fit 80 columns, or the carriage return would not rewind it.
  constexpr size_t kBarColumns = 22;
  const std::string filled(static_cast<size_t>(share * kBarColumns), '#');
  fmt::print(stderr, "\r{:.36} [{:<{}}] {}\x1b[K", escape_controls(label_), filled, kBarColumns,
             amount);
  drawn_ = true;
}

}  // namespace octavo
