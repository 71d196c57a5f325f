#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/bpe/merge_table.h"
#include "text/bpe/vocabulary.h"

namespace octavo::bpe {

struct Model {
  Vocabulary vocabulary;
  MergeTable merges;
  // A byte with kNoToken is dropped from the text. With SentencePiece they spell the characters
  // that are no tokens.
  std::array<TokenId, 256> byte_tokens{};
  // Takes a piece whole if the vocabulary has it.
  bool ignore_merges = false;
  // With SentencePiece a piece may be a whole text. It is cut before each space that follows one of
  // these bytes, as none does in any token, so that the cache serves its words.
  std::bitset<256> word_ends;
};

// A special token may also be in the model's own vocabulary, where merges can lead to it.
enum class Specials { kKept, kSpelledOut };

// Merges the pieces of one text and appends their tokens to `ids`. A piece of n bytes takes
// n log n steps. The cache lives as long as this object, so threads share nothing.
class PieceEncoder {
 public:
  PieceEncoder(const Model& model, size_t text_bytes, std::vector<TokenId>& ids, Specials specials);

  void encode(std::string_view piece);

 private:
  // A short piece, and where its tokens already stand in `ids_`.
  struct Seen {
    std::array<char, 22> bytes{};
    uint8_t size_bytes = 0;
    uint8_t id_count = 0;
    size_t first_id = 0;
  };

  // A node of a linked list. One that was merged into its predecessor has kNoToken.
  struct Symbol {
    TokenId id;
    int32_t previous;
    int32_t next;
  };

  struct Candidate {
    uint32_t rank;
    int32_t position;
    TokenId result;
  };

  static bool comes_later(const Candidate& a, const Candidate& b);
  void encode_word(std::string_view piece);
  void add_symbols(std::string_view bytes);
  void add_symbol(TokenId id);
  void encode_unseen(std::string_view piece);
  void append(TokenId id);
  void merge_symbols();
  const Merge* merge_at(int32_t position) const;
  void propose(int32_t position);

  const Model& model_;
  std::vector<TokenId>& ids_;
  Specials specials_;
  std::vector<Seen> seen_;
  std::vector<Symbol> symbols_;
  std::vector<Candidate> heap_;
};

}  // namespace octavo::bpe
