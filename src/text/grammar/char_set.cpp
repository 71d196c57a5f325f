#include "text/grammar/char_set.h"

#include <utf8proc.h>

#include <algorithm>
#include <map>
#include <string>

namespace octavo::grammar {
namespace {

using Categories = std::map<std::string, CharSet, std::less<>>;

Categories read_categories() {
  std::map<std::string, std::vector<CharRange>> ranges;
  char32_t first = 0;
  for (char32_t code = 0; code <= kLastCharacter; ++code) {
    if (code < kLastCharacter && utf8proc_category(code + 1) == utf8proc_category(code)) continue;
    const std::string name = utf8proc_category_string(code);
    ranges[name].push_back({first, code});
    ranges[name.substr(0, 1)].push_back({first, code});
    first = code + 1;
  }
  Categories categories;
  for (auto& [name, list] : ranges) categories.emplace(name, std::move(list));
  return categories;
}

}  // namespace

CharSet::CharSet(std::vector<CharRange> ranges) {
  std::sort(ranges.begin(), ranges.end());
  for (const CharRange range : ranges) {
    if (!ranges_.empty() && range.first <= ranges_.back().last + 1) {
      ranges_.back().last = std::max(ranges_.back().last, range.last);
    } else {
      ranges_.push_back(range);
    }
  }
}

CharSet CharSet::between(char32_t first, char32_t last) {
  CharSet set;
  set.ranges_.push_back({first, last});
  return set;
}

std::optional<CharSet> CharSet::of_category(std::string_view name) {
  static const Categories categories = read_categories();
  const auto found = categories.find(name);
  return found == categories.end() ? std::nullopt : std::optional(found->second);
}

bool CharSet::contains(char32_t code) const {
  const auto found = std::partition_point(ranges_.begin(), ranges_.end(),
                                          [&](CharRange range) { return range.last < code; });
  return found != ranges_.end() && found->first <= code;
}

CharSet CharSet::operator~() const {
  CharSet rest;
  char32_t next = 0;
  for (const CharRange range : ranges_) {
    if (range.first > next) rest.ranges_.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCharacter) rest.ranges_.push_back({next, kLastCharacter});
  return rest;
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<CharRange> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

}  // namespace octavo::grammar
