#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace octavo {

// A fault that the user can mend: a file, a flag, a request, the network or the disk. The message
// says where, what was found and what to do. `cli/` or `server/` reports it.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
[[noreturn]] void throw_input_error(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

[[noreturn]] void fail_check(const char* condition, const char* file, int line);

}  // namespace octavo

// For Octavo's own bugs, never for input. It stays on in release builds.
#define OCTAVO_CHECK(condition) \
  ((condition) ? void() : ::octavo::fail_check(#condition, __FILE__, __LINE__))
