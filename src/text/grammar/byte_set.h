#pragma once

#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <string_view>

namespace octavo::grammar {

// Unlike std::bitset, it can be ordered and can list its members quickly.
class ByteSet {
 public:
  static constexpr ByteSet between(int first, int last) {
    ByteSet set;
    for (int byte = first; byte <= last; ++byte) set.add(byte);
    return set;
  }
  static constexpr ByteSet of(std::string_view bytes) {
    ByteSet set;
    for (const char byte : bytes) set.add(byte);
    return set;
  }

  constexpr void add(uint8_t byte) { words_[byte / 64] |= uint64_t{1} << (byte % 64); }
  bool contains(uint8_t byte) const { return (words_[byte / 64] >> (byte % 64) & 1) != 0; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (int word = 0; word < 4; ++word) {
      for (uint64_t bits = words_[word]; bits != 0; bits &= bits - 1) {
        visit(static_cast<uint8_t>(64 * word + std::countr_zero(bits)));
      }
    }
  }

  constexpr ByteSet operator~() const {
    ByteSet set = *this;
    for (uint64_t& word : set.words_) word = ~word;
    return set;
  }
  constexpr ByteSet operator&(ByteSet other) const {
    for (int word = 0; word < 4; ++word) other.words_[word] &= words_[word];
    return other;
  }
  constexpr ByteSet operator|(const ByteSet& other) const { return ~(~*this & ~other); }
  auto operator<=>(const ByteSet&) const = default;

 private:
  std::array<uint64_t, 4> words_{};
};

}  // namespace octavo::grammar
