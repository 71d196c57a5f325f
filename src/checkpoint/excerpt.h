#pragma once

#include <string>
#include <string_view>

#include "base/printable.h"

namespace octavo {
// The server has an `excerpt` of its own, and the linker would keep only one of the two.
inline namespace checkpoint_messages {

// Text from a file or a server, made fit for a message: on one line and not too long.
inline std::string excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 200;
  return escape_controls(text.substr(0, kMaxBytes)) + (text.size() > kMaxBytes ? "..." : "");
}

}  // namespace checkpoint_messages
}  // namespace octavo
