#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace octavo {

// Replaces each broken sequence with U+FFFD, as Python and Rust do.
std::string replace_invalid_utf8(std::string_view bytes);

// The length of valid UTF-8 text in code points.
size_t count_characters(std::string_view text);

// The offset of the first byte that is not part of a whole character, or npos.
size_t find_invalid_utf8(std::string_view bytes);

// How many bytes at the end begin a character that further bytes could complete.
size_t count_unfinished_bytes(std::string_view bytes);

struct Character {
  char32_t code = 0;
  size_t size_bytes = 0;
};

// These two take valid UTF-8 text that is not empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);

void append_character(char32_t code, std::string& text);

}  // namespace octavo
