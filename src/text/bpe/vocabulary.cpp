#include "text/bpe/vocabulary.h"

#include <bit>
#include <charconv>

#include "base/error.h"
#include "text/bpe/byte_alphabet.h"
#include "text/bpe/normalizer.h"

namespace octavo::bpe {
namespace {

std::string bytes_of(std::string_view name, Spelling spelling) {
  // As in the reference's decoder, a name that the alphabet cannot spell stands for itself.
  if (spelling == Spelling::kByteLevel) return bytes_spelled_by(name).value_or(std::string(name));
  if (name.size() == 6 && name.starts_with("<0x") && name.ends_with('>')) {
    uint8_t byte = 0;
    if (std::from_chars(&name[3], &name[5], byte, 16).ptr == &name[5])
      return {static_cast<char>(byte)};
  }
  return replace_all(name, kSpaceMark, " ");
}

}  // namespace

Vocabulary::Vocabulary(size_t capacity, Spelling spelling)
    : spelling_(spelling), slots_(std::bit_ceil(2 * capacity + 1), kNoToken) {
  entries_.reserve(capacity);
}

void Vocabulary::add(std::string_view token_name, TokenId id, Source source) {
  if (entry(id).used) {
    throw_input_error("the tokens \"{}\" and \"{}\" both have the id {}.", name(id), token_name,
                      id);
  }
  TokenId& slot = slots_[slot_of(token_name)];
  if (slot != kNoToken) throw_input_error("the vocabulary lists \"{}\" twice.", token_name);
  slot = id;

  const std::string token_bytes = bytes_of(token_name, spelling_);
  if (id >= size()) entries_.resize(id + 1);
  entries_[id] = {.offset = static_cast<uint32_t>(text_.size()),
                  .name_size = static_cast<uint32_t>(token_name.size()),
                  .bytes_size = static_cast<uint32_t>(token_bytes.size()),
                  .used = true,
                  .in_model = source == Source::kModel};
  text_.append(token_name).append(token_bytes);
}

std::optional<TokenId> Vocabulary::find(std::string_view token_name) const {
  const TokenId id = slots_[slot_of(token_name)];
  return id == kNoToken ? std::nullopt : std::optional(id);
}

std::string_view Vocabulary::name(TokenId id) const {
  const Entry found = entry(id);
  return {text_.data() + found.offset, found.name_size};
}

std::string_view Vocabulary::bytes(TokenId id) const {
  const Entry found = entry(id);
  return {text_.data() + found.offset + found.name_size, found.bytes_size};
}

size_t Vocabulary::slot_of(std::string_view token_name) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(token_name) & mask;
  while (slots_[slot] != kNoToken && name(slots_[slot]) != token_name) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace octavo::bpe
