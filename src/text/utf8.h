#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace octavo {

// Replaces each broken sequence with U+FFFD, as Python and Rust do.
std::string replace_invalid_utf8(std::string_view bytes);

// The length of valid UTF-8 text in code points.
size_t count_characters(std::string_view text);

}  // namespace octavo
