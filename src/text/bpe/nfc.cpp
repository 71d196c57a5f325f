// utf8proc decomposes and composes. Its own reordering of marks is quadratic, so that step is here.
#include "text/bpe/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <vector>

#include "base/error.h"
#include "text/bpe/unicode_versions.h"
#include "text/utf8.h"

namespace octavo::bpe {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
// It composes with nothing, but utf8proc 2.8 swallows it after a Hangul syllable.
constexpr char32_t kHangulOYae = 0x11A7;

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

void append_decomposed(char32_t code, Codes& codes) {
  std::array<utf8proc_int32_t, 4> parts{};
  const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), kCompose, nullptr);
  OCTAVO_CHECK(count > 0 && static_cast<size_t>(count) <= parts.size());
  codes.insert(codes.end(), parts.begin(), parts.begin() + count);
}

// Marks of one class keep their order.
void sort_by_class(std::span<utf8proc_int32_t> marks) {
  std::map<int, Codes> by_class;
  for (const utf8proc_int32_t mark : marks) by_class[combining_class(mark)].push_back(mark);
  auto next = marks.begin();
  for (const auto& group : by_class) next = std::ranges::copy(group.second, next).out;
}

void order_marks(Codes& codes) {
  const auto is_starter = [](utf8proc_int32_t code) { return combining_class(code) == 0; };
  for (auto first = codes.begin(); first != codes.end();) {
    first = std::find_if_not(first, codes.end(), is_starter);
    const auto last = std::find_if(first, codes.end(), is_starter);
    if (last - first > 1) sort_by_class({first, last});
    first = last;
  }
}

void move_composed(Codes& codes, std::string& nfc) {
  if (codes.empty()) return;
  order_marks(codes);
  codes.resize(utf8proc_normalize_utf32(codes.data(), codes.size(), kCompose));
  for (const utf8proc_int32_t code : codes) append_character(code, nfc);
  codes.clear();
}

bool is_ascii(char byte) { return (byte & 0x80) == 0; }

}  // namespace

std::string to_nfc(std::string_view text) {
  std::string nfc;
  nfc.reserve(text.size());
  Codes codes;
  while (!text.empty()) {
    // Of a run of ASCII, only the last character can change.
    const size_t ascii_bytes = std::ranges::find_if_not(text, is_ascii) - text.begin();
    if (ascii_bytes > 1) {
      move_composed(codes, nfc);
      nfc += text.substr(0, ascii_bytes - 1);
      text.remove_prefix(ascii_bytes - 1);
    }
    const Character character = first_character(text);
    text.remove_prefix(character.size_bytes);
    if (character.code == kHangulOYae || is_too_new_to_normalize(character.code)) {
      move_composed(codes, nfc);
      append_character(character.code, nfc);
    } else {
      append_decomposed(character.code, codes);
    }
  }
  move_composed(codes, nfc);
  return nfc;
}

}  // namespace octavo::bpe
