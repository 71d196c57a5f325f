#include "text/bpe/byte_alphabet.h"

#include <array>

#include "text/utf8.h"

namespace octavo::bpe {
namespace {

struct Alphabet {
  std::array<char32_t, 256> letter_of_byte{};
  // 68 bytes are not printable, and take the code points from 256 on.
  std::array<int, 256 + 68> byte_of_letter{};
};

constexpr Alphabet kAlphabet = [] {
  Alphabet alphabet;
  alphabet.byte_of_letter.fill(-1);
  char32_t next_spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const char32_t letter = printable ? byte : next_spare++;
    alphabet.letter_of_byte[byte] = letter;
    alphabet.byte_of_letter[letter] = byte;
  }
  return alphabet;
}();

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string name;
  for (const char byte : bytes) {
    append_character(kAlphabet.letter_of_byte[static_cast<unsigned char>(byte)], name);
  }
  return name;
}

std::optional<std::string> bytes_spelled_by(std::string_view name) {
  std::string bytes;
  while (!name.empty()) {
    const Character letter = first_character(name);
    if (letter.code >= kAlphabet.byte_of_letter.size()) return std::nullopt;
    const int byte = kAlphabet.byte_of_letter[letter.code];
    if (byte < 0) return std::nullopt;
    bytes += static_cast<char>(byte);
    name.remove_prefix(letter.size_bytes);
  }
  return bytes;
}

}  // namespace octavo::bpe
