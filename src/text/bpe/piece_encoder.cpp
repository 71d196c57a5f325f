#include "text/bpe/piece_encoder.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "base/work_watch.h"
#include "text/bpe/byte_alphabet.h"
#include "text/bpe/normalizer.h"
#include "text/utf8.h"

namespace octavo::bpe {
namespace {

// Half a megabyte, which stays in the second-level cache.
constexpr size_t kMaxSeenPieces = 16384;
// A symbol and up to two candidates, in vectors that double.
constexpr size_t kScratchPerByte = 64;

}  // namespace

PieceEncoder::PieceEncoder(const Model& model, size_t text_bytes, std::vector<TokenId>& ids,
                           Specials specials)
    : model_(model),
      ids_(ids),
      specials_(specials),
      seen_(std::min(std::bit_ceil(text_bytes / 4), kMaxSeenPieces)) {}

void PieceEncoder::encode(std::string_view piece) {
  if (model_.vocabulary.spelling() == Spelling::kSentencePiece) {
    for (size_t at = 0; (at = piece.find(kSpaceMark, at + 1)) != std::string_view::npos;) {
      if (!model_.word_ends[static_cast<unsigned char>(piece[at - 1])]) continue;
      encode_word(piece.substr(0, at));
      piece.remove_prefix(std::exchange(at, 0));
    }
  }
  encode_word(piece);
}

void PieceEncoder::add_symbol(TokenId id) {
  const auto position = static_cast<int32_t>(symbols_.size());
  if (id != kNoToken) symbols_.push_back({id, position - 1, position + 1});
}

void PieceEncoder::add_symbols(std::string_view bytes) {
  for (const char byte : bytes) add_symbol(model_.byte_tokens[static_cast<unsigned char>(byte)]);
}

void PieceEncoder::encode_word(std::string_view piece) {
  check_in();
  Seen& seen = seen_[std::hash<std::string_view>()(piece) & (seen_.size() - 1)];
  if (piece == std::string_view(seen.bytes.data(), seen.size_bytes)) {
    for (size_t i = 0; i < seen.id_count; ++i) ids_.push_back(ids_[seen.first_id + i]);
    return;
  }
  const size_t first_id = ids_.size();
  encode_unseen(piece);
  if (piece.size() > seen.bytes.size()) return;
  std::ranges::copy(piece, seen.bytes.begin());
  seen.size_bytes = piece.size();
  seen.id_count = ids_.size() - first_id;
  seen.first_id = first_id;
}

void PieceEncoder::encode_unseen(std::string_view piece) {
  check_in(piece.size() * kScratchPerByte);
  const bool is_byte_level = model_.vocabulary.spelling() == Spelling::kByteLevel;
  if (model_.ignore_merges) {
    const std::optional<TokenId> whole =
        model_.vocabulary.find(is_byte_level ? spell_bytes(piece) : std::string(piece));
    if (whole && model_.vocabulary.is_in_model(*whole)) return append(*whole);
  }
  symbols_.clear();
  if (is_byte_level) add_symbols(piece);
  while (!is_byte_level && !piece.empty()) {
    const std::string_view character = piece.substr(0, first_character(piece).size_bytes);
    const std::optional<TokenId> id = model_.vocabulary.find(character);
    id&& model_.vocabulary.is_in_model(*id) ? add_symbol(*id) : add_symbols(character);
    piece.remove_prefix(character.size());
  }
  if (symbols_.empty()) return;
  symbols_.back().next = -1;
  merge_symbols();
  for (int32_t at = 0; at >= 0; at = symbols_[at].next) append(symbols_[at].id);
}

void PieceEncoder::append(TokenId id) {
  if (specials_ == Specials::kKept || !model_.vocabulary.is_special(id)) return ids_.push_back(id);
  for (const char byte : model_.vocabulary.bytes(id)) {
    const TokenId spelled = model_.byte_tokens[static_cast<unsigned char>(byte)];
    if (spelled != kNoToken) ids_.push_back(spelled);
  }
}

void PieceEncoder::merge_symbols() {
  for (int32_t at = 0; at >= 0; at = symbols_[at].next) propose(at);
  while (!heap_.empty()) {
    check_in();
    std::ranges::pop_heap(heap_, [](auto& a, auto& b) { return comes_later(a, b); });
    const Candidate best = heap_.back();
    heap_.pop_back();
    // A candidate stays in the heap when a neighbour's merge overtakes it.
    const Merge* merge = merge_at(best.position);
    if (merge == nullptr || merge->result != best.result) continue;

    Symbol& left = symbols_[best.position];
    Symbol& right = symbols_[left.next];
    left.id = best.result;
    left.next = right.next;
    right.id = kNoToken;
    if (left.next >= 0) symbols_[left.next].previous = best.position;
    if (left.previous >= 0) propose(left.previous);
    propose(best.position);
  }
}

bool PieceEncoder::comes_later(const Candidate& a, const Candidate& b) {
  return std::tie(a.rank, a.position) > std::tie(b.rank, b.position);
}

const Merge* PieceEncoder::merge_at(int32_t position) const {
  const Symbol& left = symbols_[position];
  if (left.id == kNoToken || left.next < 0) return nullptr;
  return model_.merges.find(left.id, symbols_[left.next].id);
}

void PieceEncoder::propose(int32_t position) {
  if (const Merge* merge = merge_at(position)) {
    heap_.push_back({merge->rank, position, merge->result});
    std::ranges::push_heap(heap_, [](auto& a, auto& b) { return comes_later(a, b); });
  }
}

}  // namespace octavo::bpe
