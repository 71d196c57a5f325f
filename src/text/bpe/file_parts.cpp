#include "text/bpe/file_parts.h"

#include <utility>

#include "base/printable.h"
#include "base/text_file.h"
#include "text/utf8.h"

namespace octavo::bpe {
namespace {

// The parser's index and the text are freed before the tables are built.
simdjson::dom::document parse(const std::string& text) {
  simdjson::dom::document document;
  simdjson::dom::parser parser;
  if (const auto error = parser.parse_into_document(document, text).error()) {
    throw_input_error("not valid JSON ({}) Download the file again.",
                      simdjson::error_message(error));
  }
  return document;
}

}  // namespace

void with_root_of(const std::filesystem::path& path, const std::function<void(object)>& read) {
  std::string text = read_text_file(path);
  try {
    const simdjson::dom::document document = parse(std::exchange(text, {}));
    read(as<object>(document.root(), "the top level"));
  } catch (const InputError& error) {
    throw_input_error("{}: {}", path.string(), escape_controls(error.what()));
  }
}

TokenId as_id(element value, string_view what) {
  const auto id = as<uint64_t>(value, what);
  if (id >= kMaxTokens) {
    throw_input_error("\"{}\" has the id {}, and ids must be below {}.", what, id, kMaxTokens);
  }
  return static_cast<TokenId>(id);
}

std::vector<object> list_added_tokens(object root) {
  std::vector<object> added;
  if (const auto tokens = optional_field<array>(root, "added_tokens")) {
    for (const element token : *tokens) added.push_back(as<object>(token, "added_tokens"));
  }
  return added;
}

void read_added_tokens(object root, TokenId next_id, Vocabulary& vocabulary, AddedTokens& raw,
                       AddedTokens& normalized,
                       const std::function<std::string(string_view)>& normalize) {
  for (const object source : list_added_tokens(root)) {
    const auto content = field<string_view>(source, "content");
    if (content.empty()) continue;
    if (!vocabulary.find(content)) vocabulary.add(content, next_id++, Vocabulary::Source::kAdded);
    const AddedToken token{.id = *vocabulary.find(content),
                           .single_word = flag(source, "single_word"),
                           .lstrip = flag(source, "lstrip"),
                           .rstrip = flag(source, "rstrip"),
                           .special = flag(source, "special")};
    if (token.special) vocabulary.mark_special(token.id);
    if (!flag(source, "normalized")) {
      raw.add(content, token);
    } else if (const std::string text = normalize(content); !text.empty()) {
      normalized.add(text, token);
    }
  }
}

TextFrame read_frame(object step, bool for_pair) {
  const string_view form = for_pair ? "pair" : "single";
  const int wanted = for_pair ? 2 : 1;
  TextFrame frame;
  int texts = 0;
  for (const element entry : field<array>(step, form)) {
    const auto special = optional_field<object>(as<object>(entry, form), "SpecialToken");
    if (!special) {
      if (++texts == 2 && for_pair) {
        const auto text = field<object>(as<object>(entry, form), "Sequence");
        frame.marks_second = field<uint64_t>(text, "type_id") == 1;
      }
      continue;
    }
    const auto name = field<string_view>(*special, "id");
    const auto token = field<object>(field<object>(step, "special_tokens"), name);
    auto& ids = texts == 0 ? frame.before : texts < wanted ? frame.between : frame.after;
    for (const element id : field<array>(token, "ids")) ids.push_back(as_id(id, name));
  }
  if (texts != wanted) {
    throw_input_error("TemplateProcessing must hold {}, not {} times.",
                      for_pair ? "a text twice in a pair" : "the text once", texts);
  }
  return frame;
}

void check_text(string_view text) {
  // Offsets within a text are held in 32 bits.
  constexpr size_t kMaxTextBytes = size_t{1} << 30;
  if (text.size() > kMaxTextBytes) {
    throw_input_error("The text has {} bytes, and the tokenizer takes at most {}. Split it.",
                      text.size(), kMaxTextBytes);
  }
  if (const size_t at = find_invalid_utf8(text); at != string_view::npos) {
    throw_input_error("The text is not UTF-8: byte {} is 0x{:02X}. Convert it to UTF-8.", at,
                      static_cast<unsigned char>(text[at]));
  }
}

}  // namespace octavo::bpe
