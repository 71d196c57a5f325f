#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token_id.h"

namespace octavo::bpe {

inline constexpr TokenId kNoToken = -1;
inline constexpr TokenId kMaxTokens = 1 << 22;

// How the names of tokens spell their bytes.
enum class Spelling {
  // Each byte has a character of its own.
  kByteLevel,
  // As text, with a mark for a space, and "<0x0A>" for a single byte.
  kSentencePiece,
};

// Every token's name and bytes, in three flat arrays. An id without a token has neither.
class Vocabulary {
 public:
  Vocabulary() : Vocabulary(0) {}
  // Room for this many tokens.
  explicit Vocabulary(size_t capacity, Spelling spelling = Spelling::kByteLevel);

  // Merges make the model's tokens. The others arise only by being cut out of the text.
  enum class Source { kModel, kAdded };
  // Throws an InputError if the id or the name is taken.
  void add(std::string_view name, TokenId id, Source source);
  void mark_special(TokenId id) { entries_[id].special = true; }

  Spelling spelling() const { return spelling_; }
  int size() const { return static_cast<int>(entries_.size()); }
  std::optional<TokenId> find(std::string_view name) const;
  std::string_view name(TokenId id) const;
  std::string_view bytes(TokenId id) const;
  bool is_special(TokenId id) const { return entry(id).special; }
  bool is_in_model(TokenId id) const { return entry(id).in_model; }

 private:
  // The name starts at `offset` in `text_`, and the bytes follow it.
  struct Entry {
    uint32_t offset = 0;
    uint32_t name_size = 0;
    uint32_t bytes_size = 0;
    bool used = false;
    bool in_model = false;
    bool special = false;
  };

  Entry entry(TokenId id) const { return id >= 0 && id < size() ? entries_[id] : Entry{}; }
  size_t slot_of(std::string_view token_name) const;

  Spelling spelling_;
  std::string text_;
  std::vector<Entry> entries_;
  // Open addressing, by the hash of a name.
  std::vector<TokenId> slots_;
};

}  // namespace octavo::bpe
