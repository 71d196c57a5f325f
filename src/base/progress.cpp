#include "base/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/log.h"
#include "base/printable.h"

namespace octavo {

Progress::Progress(std::string label, uint64_t total, std::string_view unit, uint64_t done_before)
    : label_(std::move(label)),
      total_(total),
      total_text_(unit.empty() ? format_bytes(total) : fmt::format("{} {}", total, unit)),
      done_before_(done_before),
      on_terminal_(::isatty(STDERR_FILENO)) {}

Progress::~Progress() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
}

void Progress::update(uint64_t done) {
  using namespace std::chrono_literals;
  const auto now = std::chrono::steady_clock::now();
  if (now - last_shown_ < (on_terminal_ ? 100ms : 5000ms) || total_ == 0) return;
  last_shown_ = now;

  const double share = std::min(1.0, static_cast<double>(done) / static_cast<double>(total_));
  std::string amount = fmt::format("{:3.0f}% of {}", 100 * share, total_text_);
  if (done > done_before_ && done < total_) {
    const double left = std::chrono::duration<double>(now - start_).count() *
                        static_cast<double>(total_ - done) /
                        static_cast<double>(done - done_before_);
    amount += left < 100 ? fmt::format(", {:.0f} s left", left)
                         : fmt::format(", {:.0f} min left", left / 60);
  }
  if (!on_terminal_) {
    log_info("{}: {}", label_, amount);
    return;
  }
  // The line must fit 80 columns, or the carriage return would not rewind it.
  constexpr size_t kBarColumns = 12;
  const std::string filled(static_cast<size_t>(share * kBarColumns), '#');
  fmt::print(stderr, "\r{:.28} [{:<{}}] {}\x1b[K", escape_controls(label_), filled, kBarColumns,
             amount);
  drawn_ = true;
}

}  // namespace octavo
