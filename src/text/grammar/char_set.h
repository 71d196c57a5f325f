#pragma once

#include <compare>
#include <optional>
#include <string_view>
#include <vector>

namespace octavo::grammar {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

struct CharRange {
  char32_t first = 0;
  char32_t last = 0;
  auto operator<=>(const CharRange&) const = default;
};

// A set of code points.
class CharSet {
 public:
  CharSet() = default;
  explicit CharSet(std::vector<CharRange> ranges);
  static CharSet of(char32_t code) { return between(code, code); }
  static CharSet between(char32_t first, char32_t last);
  static CharSet all() { return between(0, kLastCharacter); }
  // A general category of Unicode, such as "L" or "Nd".
  static std::optional<CharSet> of_category(std::string_view name);

  // Sorted, with gaps between them.
  const std::vector<CharRange>& ranges() const { return ranges_; }
  bool contains(char32_t code) const;

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  auto operator<=>(const CharSet&) const = default;

 private:
  std::vector<CharRange> ranges_;
};

}  // namespace octavo::grammar
