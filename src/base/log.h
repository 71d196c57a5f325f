// Log lines go to stderr. This header keeps spdlog out of the files that write them.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>
#include <utility>

namespace octavo {

enum class LogLevel { kInfo, kWarning, kError };

void set_log_level(LogLevel lowest_shown);

// While it lives, only errors are logged.
class QuietLog {
 public:
  QuietLog();
  ~QuietLog() { set_log_level(before_); }
  QuietLog(const QuietLog&) = delete;
  QuietLog& operator=(const QuietLog&) = delete;

 private:
  LogLevel before_;
};

// From now on a line that stderr cannot take at once is dropped, and a long one is cut, so that a
// reader who has stalled stalls no thread. The next line that gets through says how many are
// missing.
void never_wait_for_stderr();
// Whether that has been asked for, and a line would now be dropped.
bool stderr_is_stalled();
uint64_t dropped_log_lines();

// Control characters are escaped, so that a user's text cannot forge a line.
void log_line(LogLevel level, std::string_view message);

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void log_error(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace octavo
