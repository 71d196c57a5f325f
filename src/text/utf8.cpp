#include "text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace octavo {
namespace {

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

enum class Form { kWhole, kUnfinished, kBroken };

struct Sequence {
  Form form;
  size_t size_bytes;
};

// Table 3-7 of the Unicode standard. utf8proc does not say how long a broken sequence is, and that
// decides the number of replacement characters.
Sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {Form::kWhole, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Form::kBroken, 1};
  const size_t size_bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t at = 1; at < size_bytes; ++at) {
    if (at == bytes.size()) return {Form::kUnfinished, at};
    const auto byte = static_cast<unsigned char>(bytes[at]);
    if (byte < lowest || byte > highest) return {Form::kBroken, at};
    lowest = 0x80;
    highest = 0xBF;
  }
  return {Form::kWhole, size_bytes};
}

size_t start_of_last_sequence(std::string_view bytes) {
  size_t at = bytes.size() - 1;
  while (at > 0 && bytes.size() - at < 4 && is_continuation(bytes[at])) --at;
  return at;
}

}  // namespace

size_t find_invalid_utf8(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    const Sequence sequence = first_sequence(bytes.substr(at));
    if (sequence.form != Form::kWhole) return at;
    at += sequence.size_bytes;
  }
  return std::string_view::npos;
}

std::string replace_invalid_utf8(std::string_view bytes) {
  std::string text;
  for (size_t at = 0; (at = find_invalid_utf8(bytes)) != std::string_view::npos;) {
    text.append(bytes.substr(0, at)).append("\uFFFD");
    bytes.remove_prefix(at + first_sequence(bytes.substr(at)).size_bytes);
  }
  text += bytes;
  return text;
}

size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

size_t count_unfinished_bytes(std::string_view bytes) {
  if (bytes.empty()) return 0;
  const Sequence last = first_sequence(bytes.substr(start_of_last_sequence(bytes)));
  return last.form == Form::kUnfinished ? last.size_bytes : 0;
}

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const auto size_bytes =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), text.size(), &code);
  if (size_bytes <= 0) return {U'\uFFFD', 1};
  return {static_cast<char32_t>(code), static_cast<size_t>(size_bytes)};
}

Character last_character(std::string_view text) {
  return first_character(text.substr(start_of_last_sequence(text)));
}

void append_character(char32_t code, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size_bytes = utf8proc_encode_char(code, bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), size_bytes);
}

}  // namespace octavo
