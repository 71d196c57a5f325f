// GPT-2's alphabet, which gives each byte a printable character: a space is "Ġ".
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace octavo::bpe {

std::string spell_bytes(std::string_view bytes);

// Nothing if `name` has a character from outside the alphabet.
std::optional<std::string> bytes_spelled_by(std::string_view name);

}  // namespace octavo::bpe
