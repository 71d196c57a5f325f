#include "base/excerpt.h"

#include "base/printable.h"

namespace octavo {
namespace {

// Text that is not UTF-8 may have no start of a character near `at`.
size_t start_of_character(std::string_view text, size_t at) {
  constexpr size_t kMostFollowingBytes = 3;
  for (size_t back = 0; back <= kMostFollowingBytes && back <= at; ++back) {
    if ((text[at - back] & 0xC0) != 0x80) return at - back;
  }
  return at;
}

std::string start_of(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  return std::string(text.substr(0, start_of_character(text, max_bytes))) + "...";
}

}  // namespace

std::string excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 200;
  return escape_controls(start_of(text, kMaxBytes));
}

std::string quoted_excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 80;
  return "'" + start_of(text, kMaxBytes) + "'";
}

std::string excerpt_of_end(std::string_view text) {
  constexpr size_t kKeptBytes = 160;
  if (text.size() <= kKeptBytes) return std::string(text);
  return "..." + std::string(text.substr(start_of_character(text, text.size() - kKeptBytes)));
}

}  // namespace octavo
