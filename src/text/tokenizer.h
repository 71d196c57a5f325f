#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token_id.h"
#include "text/text_frame.h"

namespace octavo {

class MarkedText;

struct EncodeOptions {
  // Applies the file's post-processor, which gives Llama 3 its BOS.
  bool add_special_tokens = true;
  // The text follows another, so no space is put before it.
  bool goes_on = false;
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

// BPE, on bytes or converted from SentencePiece, as tokenizer.json describes it. Any number of
// threads may share one.
class Tokenizer {
 public:
  // Throws an InputError that names the file.
  explicit Tokenizer(const std::filesystem::path& tokenizer_json);
  // Token i is byte i, for a model that has random weights and no tokenizer.
  static Tokenizer of_bytes();
  ~Tokenizer();
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;

  // Throws an InputError if the text is not UTF-8.
  std::vector<TokenId> encode(std::string_view text, EncodeOptions options = {}) const;
  // For a rendered chat, which has its own BOS. The same ids, except that a special token's name is
  // ordinary text unless the template wrote all of it.
  std::vector<TokenId> encode(const MarkedText& chat,
                              EncodeOptions options = {.add_special_tokens = false}) const;
  // Always UTF-8: broken characters become U+FFFD. The ids are those of a whole text, from whose
  // start a SentencePiece tokenizer may take a space.
  std::string decode(std::span<const TokenId> ids, DecodeOptions options = {}) const;

  // What `add_special_tokens` adds.
  const TextFrame& frame() const;

  // One more than the largest id. A model may have more rows; those ids decode to nothing.
  int size() const;
  // The bytes that a token stands for, which may be part of a character.
  std::string_view token_bytes(TokenId id) const;
  // The token as the vocabulary spells it, such as "Ġthe".
  std::string token_name(TokenId id) const;
  std::optional<TokenId> find_token(std::string_view name) const;
  bool is_special(TokenId id) const;

 private:
  struct Parts;
  explicit Tokenizer(std::unique_ptr<const Parts> parts);

  std::unique_ptr<const Parts> parts_;
};

}  // namespace octavo
