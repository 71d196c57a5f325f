// Reads the stages of tokenizer.json that deal with text. All throw an InputError.
#pragma once

#include "text/bpe/file_fields.h"
#include "text/bpe/normalizer.h"
#include "text/bpe/pre_tokenizer.h"
#include "text/bpe/vocabulary.h"

namespace octavo::bpe {

Normalizer read_normalizer(object root);
PreTokenizer read_pre_tokenizer(object root, Spelling spelling);
void add_metaspace(object step, PreTokenizer& result);
// The decoder must undo the spelling. Returns whether it leaves out a text's first space.
bool read_decoder(object root, Spelling spelling);

}  // namespace octavo::bpe
