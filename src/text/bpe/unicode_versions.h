// The `tokenizers` library splits by Unicode 16 and normalizes by Unicode 9. PCRE2 10.42 knows
// Unicode 14, and utf8proc 2.8 knows 15. These functions close both gaps.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace octavo::bpe {

// A copy of `text` for PCRE2 to match, with each character that is newer than Unicode 14 replaced
// by an old one of the same category and size. Nothing if there is no such character.
std::optional<std::string> with_stand_ins(std::string_view text);

// Whether the reference's NFC leaves this character alone because it does not know it.
bool is_too_new_to_normalize(char32_t code);

}  // namespace octavo::bpe
