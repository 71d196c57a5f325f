#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/text_frame.h"

namespace octavo {

// From tokenizer_config.json. Transformers lets it outrank a BertNormalizer's own settings.
struct BertCleaning {
  std::optional<bool> lowers;
  std::optional<bool> strips_accents;
  std::optional<bool> parts_ideographs;
};

// WordPiece or Unigram, as an encoder's tokenizer.json describes it. Both lose some of a text, so
// no model writes with them. Any number of threads may share one.
class WordTokenizer {
 public:
  // Throws an InputError that names the file.
  WordTokenizer(const std::filesystem::path& tokenizer_json, const BertCleaning& stated);

  // Without a frame. Throws an InputError if the text is not UTF-8.
  std::vector<TokenId> encode(std::string_view text) const;
  std::string decode(std::span<const TokenId> ids) const;
  int size() const;
  std::string token_name(TokenId id) const;

  const TextFrame& frame() const;
  const std::optional<TextFrame>& pair_frame() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

// By Unicode's simple mappings. The text is valid UTF-8.
std::string to_lower_case(std::string_view text);

}  // namespace octavo
