#pragma once

#include <filesystem>
#include <vector>

#include "text/bpe/added_tokens.h"
#include "text/bpe/normalizer.h"
#include "text/bpe/piece_encoder.h"
#include "text/bpe/pre_tokenizer.h"
#include "text/text_frame.h"

namespace octavo::bpe {

// What a tokenizer.json describes, in the order in which a text passes through it.
struct TokenizerFile {
  AddedTokens raw_tokens;
  Normalizer normalizer;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  Model model;
  TextFrame frame;
  // Decoding leaves out a space at the start of a text.
  bool strips_first_space = false;
};

// Throws an InputError that names the file, and the part of it that is broken or unsupported.
TokenizerFile read_tokenizer_file(const std::filesystem::path& path);

}  // namespace octavo::bpe
