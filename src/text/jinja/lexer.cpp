#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/strings.h"
#include "text/utf8.h"

namespace octavo::jinja {
namespace {

using std::string_view;
constexpr size_t kNotFound = string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_part(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Lexer {
 public:
  explicit Lexer(string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      read_text(find_tag());
      if (rest_.starts_with("{#")) {
        read_comment();
      } else if (const size_t size = size_of_tag(rest_, "raw")) {
        read_raw(size);
      } else if (!rest_.empty()) {
        read_tag();
      }
    }
    emit(TokenKind::kEnd, "");
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void fail(string_view problem) const {
    throw_input_error("line {}: {}", line_, problem);
  }

  char peek(size_t ahead) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  string_view take(size_t size) {
    const string_view taken = rest_.substr(0, size);
    line_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }
  void skip_spaces() { take(rest_.size() - lstrip(rest_).size()); }
  void emit(TokenKind kind, string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  size_t find_tag() const {
    size_t at = rest_.find('{');
    while (at != kNotFound && peek(at + 1) != '{' && peek(at + 1) != '%' && peek(at + 1) != '#') {
      at = rest_.find('{', at + 1);
    }
    return std::min(at, rest_.size());
  }

  // The size of a block that holds only `name`, up to its closing mark; 0 if `text` starts
  // otherwise.
  static size_t size_of_tag(string_view text, string_view name) {
    if (!text.starts_with("{%")) return 0;
    string_view rest =
        lstrip(text.substr(text.starts_with("{%-") || text.starts_with("{%+") ? 3 : 2));
    if (!rest.starts_with(name)) return 0;
    rest = lstrip(rest.substr(name.size()));
    const bool closes =
        rest.starts_with("%}") || rest.starts_with("-%}") || rest.starts_with("+%}");
    return closes ? text.size() - rest.size() : 0;
  }

  // Reads the text before a tag, less the white space that this tag removes.
  void read_text(size_t size) {
    const bool starts_line = rest_.data() == source_.data() || rest_.data()[-1] == '\n';
    string_view text = take(size);
    if (peek(2) == '-') {
      text = rstrip(text);
    } else if (!rest_.empty() && peek(1) != '{' && peek(2) != '+') {
      const size_t last_line = text.rfind('\n') + 1;
      if ((last_line > 0 || starts_line) && lstrip(text.substr(last_line)).empty()) {
        text = text.substr(0, last_line);
      }
    }
    if (!text.empty()) emit(TokenKind::kText, text);
  }

  void take_opening() { take(peek(2) == '-' || peek(2) == '+' ? 3 : 2); }

  // Takes `mark` with its sign and the white space that it removes.
  bool accept_closing(const std::string& mark) {
    const bool is_print = mark == "}}";
    if (accept("-" + mark)) {
      skip_spaces();
    } else if (accept(mark)) {
      if (!is_print) accept("\n");
    } else {
      return !is_print && accept("+" + mark);
    }
    return true;
  }

  void read_comment() {
    take_opening();
    const size_t end = rest_.find("#}");
    if (end == kNotFound) fail("this comment is never closed.");
    take(end > 0 && (peek(end - 1) == '-' || peek(end - 1) == '+') ? end - 1 : end);
    accept_closing("#}");
  }

  void read_raw(size_t tag_size) {
    take(tag_size);
    // Jinja keeps the newline after this one tag.
    if (!accept("%}")) accept_closing("%}");
    size_t end = rest_.find("{%");
    while (end != kNotFound && size_of_tag(rest_.substr(end), "endraw") == 0) {
      end = rest_.find("{%", end + 1);
    }
    if (end == kNotFound) fail("'raw' has no 'endraw'.");
    read_text(end);
    take(size_of_tag(rest_, "endraw"));
    accept_closing("%}");
  }

  void read_tag() {
    const bool is_print = peek(1) == '{';
    const std::string mark = is_print ? "}}" : "%}";
    const int first_line = line_;
    emit(is_print ? TokenKind::kPrintBegin : TokenKind::kBlockBegin, rest_.substr(0, 2));
    take_opening();
    // The "}}" of nested dicts closes no tag.
    int open_braces = 0;
    for (skip_spaces(); !rest_.empty(); skip_spaces()) {
      if (const int line = line_; open_braces <= 0 && accept_closing(mark)) {
        return tokens_.push_back({TokenKind::kTagEnd, mark, line});
      }
      open_braces += peek(0) == '{' ? 1 : peek(0) == '}' ? -1 : 0;
      read_token();
    }
    line_ = first_line;
    fail(fmt::format("this tag is never closed with '{}'.", mark));
  }

  void read_token() {
    const char first = peek(0);
    if (first == '"' || first == '\'') return read_string();
    if (is_digit(first)) return read_number();
    if (is_name_part(first)) {
      return emit(TokenKind::kName,
                  take(std::ranges::find_if_not(rest_, is_name_part) - rest_.begin()));
    }
    for (const string_view pair : {"**", "//", "==", "!=", "<=", ">="}) {
      if (accept(pair)) return emit(TokenKind::kSymbol, pair);
    }
    if (string_view("+-*/%~[](){}<>=.:|,").find(first) == kNotFound) {
      fail(fmt::format("unexpected '{}'.", rest_.substr(0, first_character(rest_).size_bytes)));
    }
    emit(TokenKind::kSymbol, take(1));
  }

  size_t end_of_digits(size_t at) const {
    while (is_digit(peek(at)) || (peek(at) == '_' && is_digit(peek(at + 1)))) ++at;
    return at;
  }

  void read_number() {
    const size_t integer_end = end_of_digits(0);
    size_t end = integer_end;
    // In `rows.0.1`, the numbers are indices.
    if (rest_.data()[-1] != '.') {
      if (peek(end) == '.' && is_digit(peek(end + 1))) end = end_of_digits(end + 1);
      const size_t exponent = end + (peek(end + 1) == '+' || peek(end + 1) == '-' ? 2 : 1);
      if ((peek(end) == 'e' || peek(end) == 'E') && is_digit(peek(exponent))) {
        end = end_of_digits(exponent);
      }
    }
    emit(end == integer_end ? TokenKind::kInteger : TokenKind::kFloat, replace(take(end), "_", ""));
  }

  void read_string() {
    const char quote = take(1).front();
    Token token{TokenKind::kString, "", line_};
    while (!accept({&quote, 1})) {
      if (rest_.empty()) {
        line_ = token.line;
        fail("this string is never closed.");
      }
      if (accept("\\")) {
        read_escape(token.text);
      } else {
        token.text += take(1);
      }
    }
    tokens_.push_back(std::move(token));
  }

  // Python's escapes. An unknown one keeps its backslash.
  void read_escape(std::string& text) {
    const char letter = peek(0);
    if (const size_t simple = string_view("\\'\"abfnrtv").find(letter); simple != kNotFound) {
      take(1);
      text += "\\'\"\a\b\f\n\r\t\v"[simple];
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      take(1);
      append_character(read_code(letter == 'x' ? 2 : letter == 'u' ? 4 : 8, 16), text);
    } else if (letter >= '0' && letter <= '7') {
      const string_view digits = rest_.substr(0, 3);
      append_character(read_code(std::min(digits.find_first_not_of("01234567"), digits.size()), 8),
                       text);
    } else if (!accept("\n")) {
      text += '\\';
    }
  }

  char32_t read_code(size_t digit_count, int base) {
    const string_view digits = take(digit_count);
    uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
    const bool is_whole = static_cast<size_t>(end - digits.data()) == digit_count;
    if (!is_whole || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) {
      fail("an escape in this string does not name a character.");
    }
    return code;
  }

  string_view source_;
  string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(string_view source) {
  std::string text = replace(replace(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).run();
}

}  // namespace octavo::jinja
