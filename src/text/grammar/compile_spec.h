#pragma once

#include <string>

#include "text/grammar/grammar.h"
#include "text/grammar/rules.h"

namespace octavo::grammar {

// Equal only for equal specs. Throws an InputError for one that is too large or not UTF-8.
std::string key_of(const GrammarSpec& spec);

// The spec must have a key. `alphabet` has the bytes that the vocabulary can write.
Rules compile_spec(const GrammarSpec& spec, ByteSet alphabet);

}  // namespace octavo::grammar
