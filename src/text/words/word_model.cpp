#include "text/words/word_model.h"

#include <algorithm>

#include "base/work_watch.h"
#include "text/utf8.h"
#include "text/words/cleaning.h"

namespace octavo::words {
namespace {

using bpe::as;
using bpe::optional_field;

// Each place in a word tries every length up to the longest.
constexpr size_t kMaxPieceBytes = 256;

bool is_boundary(std::string_view text, size_t at) {
  return at == text.size() || (text[at] & 0xC0) != 0x80;
}

size_t checked_count(size_t count) {
  if (count <= bpe::kMaxTokens) return count;
  throw_input_error("there are over {} tokens.", bpe::kMaxTokens);
}

}  // namespace

WordModel::WordModel(bpe::object source, size_t added_count) {
  // The first files have no type.
  const std::string_view type = optional_field<std::string_view>(source, "type")
                                    .value_or(source["vocab"].is_array()    ? "Unigram"
                                              : source["merges"].is_array() ? "BPE"
                                                                            : "WordPiece");
  if (type == "WordPiece") {
    read_word_pieces(source, added_count);
  } else if (type == "Unigram") {
    read_unigrams(source, added_count);
  } else {
    refuse_step("model type", type);
  }
}

void WordModel::add(std::string_view name, uint64_t id) {
  if (name.size() > kMaxPieceBytes)
    throw_input_error("the token with the id {} has over {} bytes.", id, kMaxPieceBytes);
  vocabulary.add(name, static_cast<TokenId>(checked_count(id)), bpe::Vocabulary::Source::kModel);
  longest_bytes_ = std::max(longest_bytes_, name.size());
}

void WordModel::read_word_pieces(bpe::object source, size_t added_count) {
  const auto pieces = bpe::field<bpe::object>(source, "vocab");
  vocabulary =
      bpe::Vocabulary(checked_count(pieces.size() + added_count), bpe::Spelling::kSentencePiece);
  for (const auto [name, id] : pieces) add(name, as<uint64_t>(id, name));
  inner_prefix_ = bpe::field<std::string_view>(source, "continuing_subword_prefix");
  longest_word_ = bpe::field<uint64_t>(source, "max_input_chars_per_word");
  unknown_ = vocabulary.find(bpe::field<std::string_view>(source, "unk_token")).value_or(-1);
  if (unknown_ < 0) throw InputError("the vocabulary lacks its \"unk_token\".");
}

void WordModel::read_unigrams(bpe::object source, size_t added_count) {
  if (bpe::flag(source, "byte_fallback")) refuse_step("Unigram option", "byte_fallback");
  const auto pieces = bpe::field<bpe::array>(source, "vocab");
  vocabulary =
      bpe::Vocabulary(checked_count(pieces.size() + added_count), bpe::Spelling::kSentencePiece);
  for (const bpe::element piece : pieces) {
    std::string_view name;
    double score = 0;
    if (piece.at(0).get(name) != simdjson::SUCCESS || piece.at(1).get(score) != simdjson::SUCCESS)
      throw_input_error("{:.40} is not a token and its score.", simdjson::minify(piece));
    add(name, scores_.size());
    scores_.push_back(score);
  }
  const auto unknown = bpe::field<uint64_t>(source, "unk_id");
  if (unknown >= scores_.size()) throw InputError("the vocabulary lacks its \"unk_id\".");
  unknown_ = static_cast<TokenId>(unknown);
  constexpr double kUnknownPenalty = 10;
  unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
}

std::optional<TokenId> WordModel::find(std::string_view name) const {
  const std::optional<TokenId> id = vocabulary.find(name);
  return id && vocabulary.is_in_model(*id) ? id : std::nullopt;
}

void WordModel::encode(std::string_view word, std::vector<TokenId>& ids) const {
  is_unigram() ? take_likeliest_pieces(word, ids) : take_longest_pieces(word, ids);
}

// A word with any part that has no token is unknown as a whole.
void WordModel::take_longest_pieces(std::string_view word, std::vector<TokenId>& ids) const {
  if (count_characters(word) > longest_word_) return ids.push_back(unknown_);
  const size_t earlier = ids.size();
  std::string name;
  for (std::string_view prefix; !word.empty(); prefix = inner_prefix_) {
    name.assign(prefix).append(word.substr(0, longest_bytes_));
    std::optional<TokenId> id;
    while (name.size() > prefix.size() && !(id = find(name))) name.pop_back();
    if (!id) {
      ids.resize(earlier);
      return ids.push_back(unknown_);
    }
    ids.push_back(*id);
    word.remove_prefix(name.size() - prefix.size());
  }
}

// Of equally likely ways, the one whose last piece is longest. Unknown characters in a row are one
// token.
void WordModel::take_likeliest_pieces(std::string_view word, std::vector<TokenId>& ids) const {
  struct Way {
    double score = 0;
    TokenId last = bpe::kNoToken;
    uint32_t last_start = 0;
  };
  constexpr size_t kLongWord = 4096;
  if (word.size() > kLongWord) check_in(word.size() * sizeof(Way));
  std::vector<Way> best(word.size() + 1);
  for (uint32_t start = 0; start < word.size(); ++start) {
    if (start % kLongWord == kLongWord - 1) check_in();
    if (!is_boundary(word, start)) continue;
    bool is_one_character = true;
    for (size_t end = start + 1; end <= word.size(); ++end) {
      if (!is_boundary(word, end)) continue;
      const std::optional<TokenId> id = find(word.substr(start, end - start));
      const double score = best[start].score + (id ? scores_[*id] : unknown_score_);
      if ((id || is_one_character) && (best[end].last == bpe::kNoToken || score > best[end].score))
        best[end] = {score, id.value_or(unknown_), start};
      is_one_character = false;
      if (end - start >= longest_bytes_) break;
    }
  }
  const size_t earlier = ids.size();
  for (size_t end = word.size(); end > 0; end = best[end].last_start) {
    const TokenId id = best[end].last;
    if (id != unknown_ || ids.size() == earlier || ids.back() != unknown_) ids.push_back(id);
  }
  std::reverse(ids.begin() + static_cast<ptrdiff_t>(earlier), ids.end());
}

void WordModel::append_text(TokenId id, std::string& text) const {
  const std::string_view name = vocabulary.name(id);
  if (is_unigram()) {
    text += vocabulary.bytes(id);
  } else if (!text.empty() && name.starts_with(inner_prefix_)) {
    text += name.substr(inner_prefix_.size());
  } else {
    const bool ends_a_clause = name.find_first_of(".?!,") == 0;
    text.append(ends_a_clause ? "" : " ").append(name);
  }
}

}  // namespace octavo::words
