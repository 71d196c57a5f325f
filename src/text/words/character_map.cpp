// The table is its trie's size, the trie as Darts' double array, and then the replacements, each
// ended by a zero.
#include <utf8proc.h>

#include <cstring>
#include <memory>

#include "text/base64.h"
#include "text/utf8.h"
#include "text/words/cleaning.h"

namespace octavo::words {
namespace {

class CharacterMap {
 public:
  explicit CharacterMap(const std::string& bytes) {
    uint32_t trie_bytes = 0;
    if (bytes.size() > sizeof trie_bytes) std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
    if (trie_bytes == 0 || trie_bytes % 4 != 0 || trie_bytes > bytes.size() - sizeof trie_bytes)
      refuse();
    units_.resize(trie_bytes / 4);
    std::memcpy(units_.data(), &bytes[sizeof trie_bytes], trie_bytes);
    replacements_ = bytes.substr(sizeof trie_bytes + trie_bytes);
  }

  // The `tokenizers` library looks up a short cluster whole, and else each of its characters.
  std::string apply(std::string_view text) const {
    constexpr size_t kLongestCluster = 5;
    std::string result;
    while (!text.empty()) {
      std::string_view cluster = first_cluster(text);
      text.remove_prefix(cluster.size());
      if (const auto whole = cluster.size() <= kLongestCluster ? find(cluster) : std::nullopt) {
        result += *whole;
        continue;
      }
      while (!cluster.empty()) {
        const std::string_view character = cluster.substr(0, first_character(cluster).size_bytes);
        result += find(character).value_or(character);
        cluster.remove_prefix(character.size());
      }
    }
    return result;
  }

 private:
  [[noreturn]] static void refuse() {
    throw InputError(
        "the tokenizer's \"precompiled_charsmap\" is damaged. Download the file again.");
  }

  static std::string_view first_cluster(std::string_view text) {
    Character last = first_character(text);
    size_t size = last.size_bytes;
    for (utf8proc_int32_t state = 0; size < text.size(); size += last.size_bytes) {
      const auto before = static_cast<utf8proc_int32_t>(last.code);
      last = first_character(text.substr(size));
      if (utf8proc_grapheme_break_stateful(before, static_cast<utf8proc_int32_t>(last.code),
                                           &state))
        break;
    }
    return text.substr(0, size);
  }

  uint32_t unit_at(size_t place) const { return place < units_.size() ? units_[place] : 0; }
  static size_t offset_of(uint32_t unit) { return size_t{unit >> 10} << (unit & 512 ? 8 : 0); }

  // For the shortest start of `key` that has one.
  std::optional<std::string_view> find(std::string_view key) const {
    constexpr uint32_t kIsValue = 1U << 31;
    constexpr size_t kLongestReplacement = 64;
    size_t place = offset_of(units_.front());
    for (const unsigned char byte : key) {
      const uint32_t unit = unit_at(place ^= byte);
      if (byte == 0 || (unit & (kIsValue | 0xFF)) != byte) break;
      place ^= offset_of(unit);
      if ((unit & 256) == 0) continue;
      const size_t start = unit_at(place) & ~kIsValue;
      if (start >= replacements_.size()) refuse();
      const std::string_view replacement = &replacements_[start];
      if (replacement.size() > kLongestReplacement ||
          find_invalid_utf8(replacement) != replacement.npos) {
        refuse();
      }
      return replacement;
    }
    return std::nullopt;
  }

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace

Cleaning read_character_map(std::string_view base64) {
  return [map = std::make_shared<const CharacterMap>(from_base64(base64).value_or(""))](
             std::string_view text) { return map->apply(text); };
}

}  // namespace octavo::words
