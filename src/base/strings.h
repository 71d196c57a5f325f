#pragma once

#include <cctype>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace octavo {

// Changes only ASCII letters, as suits the names of headers, flags and formats.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

// Nothing unless the whole text is a decimal number that the type can hold.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// The regular expression that matches just this text.
inline std::string regex_of_text(std::string_view text) {
  std::string regex;
  for (const char byte : text) {
    if (std::ispunct(static_cast<unsigned char>(byte)) != 0) regex += '\\';
    regex += byte;
  }
  return regex;
}

}  // namespace octavo
