// The normalizers of encoders' tokenizers.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "text/bpe/file_fields.h"
#include "text/words/word_tokenizer.h"

namespace octavo::words {

// From valid UTF-8 to valid UTF-8.
using Cleaning = std::function<std::string(std::string_view)>;

// In their order. Throws an InputError.
std::vector<Cleaning> read_cleanings(bpe::object root, const BertCleaning& stated);

// SentencePiece's table of replacements, in Base64. Throws an InputError.
Cleaning read_character_map(std::string_view base64);

[[noreturn]] void refuse_step(std::string_view stage, std::string_view name);

}  // namespace octavo::words
