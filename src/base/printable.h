#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace octavo {

// Writes control characters as \xNN, so that the text stays on one line of a terminal or log.
std::string escape_controls(std::string_view text);

// One word of a POSIX shell that stands for exactly this text.
std::string shell_quote(std::string_view text);
// The same, only if a shell needs it.
std::string shell_word(std::string_view text);

// In decimal units, such as "724 MB" or "3.42 GB".
std::string format_bytes(uint64_t size_bytes);

}  // namespace octavo
