#pragma once

#include <string>
#include <string_view>

namespace octavo::bpe {

// Normalization form C of valid UTF-8, as the `tokenizers` library computes it.
std::string to_nfc(std::string_view text);

}  // namespace octavo::bpe
