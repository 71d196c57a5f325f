// The parts of tokenizer.json that every kind of tokenizer has. All throw an InputError.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "text/bpe/added_tokens.h"
#include "text/bpe/file_fields.h"
#include "text/bpe/vocabulary.h"
#include "text/text_frame.h"

namespace octavo::bpe {

// What `read` throws gets the file's name.
void with_root_of(const std::filesystem::path& path, const std::function<void(object)>& read);

TokenId as_id(element value, string_view what);

std::vector<object> list_added_tokens(object root);
// Like the reference, this numbers new tokens in order and does not read their stored ids.
void read_added_tokens(object root, TokenId next_id, Vocabulary& vocabulary, AddedTokens& raw,
                       AddedTokens& normalized,
                       const std::function<std::string(string_view)>& normalize);

// From a TemplateProcessing step.
TextFrame read_frame(object step, bool for_pair);

// Of a text that is to be encoded.
void check_text(string_view text);

}  // namespace octavo::bpe
