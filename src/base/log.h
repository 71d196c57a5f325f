// Log lines go to stderr. This header keeps spdlog out of the files that write them.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace octavo {

enum class LogLevel { kInfo, kWarning, kError };

void set_log_level(LogLevel lowest_shown);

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
