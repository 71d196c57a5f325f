#include "server/reply_id.h"

#include <fmt/core.h>

#include <chrono>
#include <random>

namespace octavo {

int64_t unix_time() {
  return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
}

std::string random_id(std::string_view prefix) {
  thread_local std::random_device random;
  return fmt::format("{}{:08x}{:08x}", prefix, random(), random());
}

std::string reply_id(const Asked& asked, std::string_view prefix) {
  // Every chunk repeats the id.
  constexpr size_t kMaxIdBytes = 256;
  std::string id(asked.request.header("x-request-id"));
  if (id.empty()) id = asked.body["request_id"].as_string().value_or("");
  if (id.size() > kMaxIdBytes) {
    asked.body["request_id"].fail(
        fmt::format("and the X-Request-Id header may have at most {} bytes", kMaxIdBytes));
  }
  return id.empty() ? random_id(prefix) : fmt::format("{}{}", prefix, id);
}

}  // namespace octavo
