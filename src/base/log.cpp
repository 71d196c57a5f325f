#include "base/log.h"

#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <string>

#include "base/printable.h"

namespace octavo {
namespace {

// A pipe that has any room takes a page without waiting. This leaves some for the line's start.
constexpr size_t kMaxLineBytes = 3900;

std::atomic<bool> never_waits = false;
std::atomic<uint64_t> dropped_lines = 0;

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("octavo", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    made.set_pattern("%H:%M:%S %^%l%$: %v");
    return made;
  }();
  return instance;
}

std::atomic<LogLevel> lowest_level = LogLevel::kInfo;

spdlog::level::level_enum to_spdlog(LogLevel level) {
  if (level == LogLevel::kInfo) return spdlog::level::info;
  return level == LogLevel::kWarning ? spdlog::level::warn : spdlog::level::err;
}

void write_or_drop(spdlog::level::level_enum level, std::string line) {
  // Between the look at stderr and the write, no other thread may fill it.
  static std::mutex mutex;
  static uint64_t reported_lines = 0;
  if (line.size() > kMaxLineBytes) line.replace(kMaxLineBytes, std::string::npos, "...");
  const std::lock_guard lock(mutex);
  if (reported_lines < dropped_lines && !stderr_is_stalled()) {
    const std::string note =
        fmt::format("{} log lines were dropped, since stderr was not being read.",
                    dropped_lines - reported_lines);
    logger().log(spdlog::level::warn, spdlog::string_view_t(note));
    reported_lines = dropped_lines;
  }
  if (stderr_is_stalled()) {
    ++dropped_lines;
  } else {
    logger().log(level, spdlog::string_view_t(line));
  }
}

}  // namespace

void never_wait_for_stderr() { never_waits = true; }

bool stderr_is_stalled() {
  pollfd stream{.fd = STDERR_FILENO, .events = POLLOUT};
  return never_waits && ::poll(&stream, 1, 0) == 0;
}

uint64_t dropped_log_lines() { return dropped_lines; }

void set_log_level(LogLevel lowest_shown) { lowest_level = lowest_shown; }

QuietLog::QuietLog() : before_(lowest_level.exchange(LogLevel::kError)) {}

void log_line(LogLevel level, std::string_view message) {
  if (level < lowest_level) return;
  if (never_waits) return write_or_drop(to_spdlog(level), escape_controls(message));
  logger().log(to_spdlog(level), spdlog::string_view_t(escape_controls(message)));
}

}  // namespace octavo
