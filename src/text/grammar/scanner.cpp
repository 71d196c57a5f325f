#include "text/grammar/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "text/utf8.h"

namespace octavo::grammar {
namespace {

CharClass digits() { return {CharSet::between('0', '9'), *CharSet::of_category("Nd")}; }

CharClass word_characters() {
  static const CharSet ascii({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
  static const CharSet unicode = ascii | *CharSet::of_category("L") | *CharSet::of_category("N");
  return {ascii, unicode};
}

CharClass blanks() {
  const CharSet sure = CharSet::between('\t', '\r') | *CharSet::of_category("Z");
  return {sure, sure | CharSet({{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}})};
}

std::optional<char32_t> only_character(const CharClass& characters) {
  const std::vector<CharRange>& ranges = characters.possible.ranges();
  if (ranges.size() != 1 || ranges[0].first != ranges[0].last) return std::nullopt;
  return ranges[0].first;
}

void append(const CharSet& set, std::vector<CharRange>& ranges) {
  ranges.insert(ranges.end(), set.ranges().begin(), set.ranges().end());
}

}  // namespace

Scanner::Scanner(std::string_view text, std::string_view origin, Budget& budget)
    : text_(text), origin_(origin), budget_(&budget) {
  if (find_invalid_utf8(text) != std::string_view::npos) {
    throw_input_error("{}: the text is not valid UTF-8.", origin);
  }
}

bool Scanner::take(std::string_view word) {
  if (!sees(word)) return false;
  at_ += word.size();
  return true;
}

void Scanner::expect(std::string_view word) {
  if (!take(word)) fail(fmt::format("expected '{}'", word));
}

char32_t Scanner::take_character() {
  if (at_end()) fail("the text ends too early");
  const Character character = first_character(rest());
  at_ += character.size_bytes;
  return character.code;
}

char32_t Scanner::take_hex(size_t digits) {
  const std::string_view text = rest().substr(0, digits);
  uint32_t code = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), code, 16);
  if (error != std::errc() || static_cast<size_t>(end - text.data()) != digits ||
      code > kLastCharacter) {
    fail("expected a character's code in hexadecimal digits");
  }
  at_ += digits;
  return code;
}

char32_t Scanner::take_unicode_escape() {
  if (take("{")) {
    const char32_t code = take_hex(rest().find('}'));
    expect("}");
    return code;
  }
  const char32_t high = take_hex(4);
  if (high < 0xD800 || high > 0xDBFF || !take("\\u")) return high;
  const char32_t low = take_hex(4);
  if (low < 0xDC00 || low > 0xDFFF) fail("expected the second half of a surrogate pair");
  return 0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00);
}

char32_t Scanner::take_escaped_character() {
  constexpr std::string_view kLetters = "0afnrtv";
  constexpr std::string_view kControls("\0\a\f\n\r\t\v", kLetters.size());
  const char32_t code = take_character();
  if (code == 'x') return take_hex(2);
  if (code == 'u') return take_unicode_escape();
  if (code == 'U') return take_hex(8);
  if (code > 0x7F || std::isalnum(code) == 0) return code;
  const size_t control = kLetters.find(static_cast<char>(code));
  const bool is_octal = code == '0' && !at_end() && rest()[0] >= '0' && rest()[0] <= '7';
  if (control == std::string_view::npos || is_octal) {
    fail(fmt::format("the escape '\\{}' is not supported", static_cast<char>(code)));
  }
  return kControls[control];
}

std::optional<CharClass> Scanner::take_named_class() {
  if (take("d")) return digits();
  if (take("D")) return ~digits();
  if (take("w")) return word_characters();
  if (take("W")) return ~word_characters();
  if (take("s")) return blanks();
  if (take("S")) return ~blanks();
  const bool negated = take("P{");
  if (!negated && !take("p{")) return std::nullopt;
  const std::string_view name = rest().substr(0, rest().find('}'));
  const std::optional<CharSet> category = CharSet::of_category(name);
  if (!category) fail("'\\p' takes a general category, such as L or Nd");
  skip(name.size());
  expect("}");
  return CharClass::exactly(negated ? ~*category : *category);
}

CharClass Scanner::take_escape() {
  if (std::optional<CharClass> named = take_named_class()) return std::move(*named);
  return CharClass::exactly(CharSet::of(take_escaped_character()));
}

CharClass Scanner::take_class_member() {
  if (at_end()) fail("expected ']'");
  if (!take("\\")) return CharClass::exactly(CharSet::of(take_character()));
  return take("b") ? CharClass::exactly(CharSet::of('\b')) : take_escape();
}

CharClass Scanner::take_class() {
  const bool negated = take("^");
  if (sees("]")) fail("dialects disagree on ']' at the start of a class: write '\\]'");
  std::vector<CharRange> sure;
  std::vector<CharRange> possible;
  while (!take("]")) {
    CharClass member = take_class_member();
    const std::optional<char32_t> first = only_character(member);
    if (first && !sees("-]") && take("-")) {
      const std::optional<char32_t> last = only_character(take_class_member());
      if (!last || *last < *first) fail("a range must go from one character up to another");
      member = CharClass::exactly(CharSet::between(*first, *last));
    }
    budget_->spend(4 * (member.sure.ranges().size() + member.possible.ranges().size()));
    append(member.sure, sure);
    append(member.possible, possible);
  }
  const CharClass whole{CharSet(std::move(sure)), CharSet(std::move(possible))};
  return negated ? ~whole : whole;
}

std::optional<uint32_t> Scanner::take_number() {
  uint32_t number = 0;
  const char* begin = text_.data() + at_;
  const auto [end, error] = std::from_chars(begin, text_.data() + text_.size(), number);
  if (end == begin) return std::nullopt;
  if (error != std::errc()) fail("the count is too large");
  at_ += end - begin;
  return number;
}

// A brace that starts no count is left where it is.
std::optional<Count> Scanner::take_braces() {
  const size_t start = at_;
  if (!take("{")) return std::nullopt;
  const std::optional<uint32_t> min = take_number();
  const bool has_comma = take(",");
  const std::optional<uint32_t> max = has_comma ? take_number() : min;
  if (!take("}") || (!min && !has_comma)) {
    at_ = start;
    return std::nullopt;
  }
  const Count count{min.value_or(0), max.value_or(kUnbounded)};
  if (count.min > count.max) fail("the least count is above the greatest");
  return count;
}

std::optional<Count> Scanner::take_quantifier() {
  if (take("*")) return Count{0, kUnbounded};
  if (take("+")) return Count{1, kUnbounded};
  if (take("?")) return Count{0, 1};
  return take_braces();
}

void Scanner::check_depth(int depth) const {
  if (depth > kMaxNesting) fail(fmt::format("groups are nested more than {} deep", kMaxNesting));
}

Expression Scanner::leaf(CharClass characters) {
  budget_->spend(16 + characters.sure.ranges().size() + characters.possible.ranges().size());
  return Expression::of_class(std::move(characters));
}

void Scanner::fail(std::string_view problem) const {
  const std::string_view before = text_.substr(0, at_);
  throw_input_error("{}: {} (line {}, column {}).", origin_, problem,
                    std::count(before.begin(), before.end(), '\n') + 1,
                    count_characters(before.substr(before.rfind('\n') + 1)) + 1);
}

}  // namespace octavo::grammar
