#pragma once

#include <string>
#include <vector>

#include "text/bpe/file_fields.h"
#include "text/bpe/vocabulary.h"

namespace octavo::words {

// Cuts one word into tokens.
class WordModel {
 public:
  // Leaves room for that many more tokens. Throws an InputError.
  WordModel(bpe::object source, size_t added_count);

  bool is_unigram() const { return !scores_.empty(); }
  void encode(std::string_view word, std::vector<TokenId>& ids) const;
  // Of tokens that follow one another.
  void append_text(TokenId id, std::string& text) const;

  bpe::Vocabulary vocabulary;

 private:
  void add(std::string_view name, uint64_t id);
  void read_word_pieces(bpe::object source, size_t added_count);
  void read_unigrams(bpe::object source, size_t added_count);
  std::optional<TokenId> find(std::string_view name) const;
  void take_longest_pieces(std::string_view word, std::vector<TokenId>& ids) const;
  void take_likeliest_pieces(std::string_view word, std::vector<TokenId>& ids) const;

  TokenId unknown_ = 0;
  size_t longest_bytes_ = 0;
  // WordPiece's.
  std::string inner_prefix_;
  size_t longest_word_ = 0;
  // Unigram's.
  std::vector<double> scores_;
  double unknown_score_ = 0;
};

}  // namespace octavo::words
