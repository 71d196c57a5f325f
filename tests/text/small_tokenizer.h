#pragma once

#include <string>
#include <string_view>

#include "support/temp_folder.h"
#include "text/bpe/byte_alphabet.h"
#include "text/tokenizer.h"

namespace octavo {

// In the small tokenizer, each byte's id is its value, and these follow.
enum SmallToken : TokenId { kAb = 256, kAbc, kAa, kBc, kCab, kEnd, kThink };

inline std::string small_tokenizer_json() {
  std::string vocab;
  for (int byte = 0; byte < 256; ++byte) {
    const std::string name = bpe::spell_bytes(std::string(1, static_cast<char>(byte)));
    vocab += fmt::format(R"("{}{}": {}, )", name == "\"" || name == "\\" ? "\\" : "", name, byte);
  }
  return R"({
    "added_tokens": [{"content": "<end>", "special": true}, {"content": "<think>"}],
    "normalizer": null,
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "pattern": {"Regex": "\\p{L}+"}, "behavior": "Isolated"},
      {"type": "ByteLevel", "use_regex": false}]},
    "post_processor": null,
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "ignore_merges": false, "vocab": {)" +
         vocab + R"("ab": 256, "abc": 257, "aa": 258, "bc": 259, "cab": 260},
      "merges": ["a b", ["ab", "c"], "a a", "b c"]}})";
}

inline Tokenizer load_tokenizer(std::string_view json) {
  return Tokenizer(TempFolder().write("tokenizer.json", json));
}

inline const Tokenizer& small_tokenizer() {
  static const Tokenizer tokenizer = load_tokenizer(small_tokenizer_json());
  return tokenizer;
}

}  // namespace octavo
