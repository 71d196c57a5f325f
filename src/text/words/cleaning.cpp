#include "text/words/cleaning.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/strings.h"
#include "text/bpe/nfc.h"
#include "text/bpe/normalizer.h"
#include "text/bpe/pattern.h"
#include "text/utf8.h"
#include "text/words/word_tokenizer.h"

namespace octavo::words {
namespace {

using bpe::field;
using bpe::flag;

template <class Change>
std::string each_character(std::string_view text, const Change& change) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const auto [code, size_bytes] = first_character(text);
    change(code, result);
    text.remove_prefix(size_bytes);
  }
  return result;
}

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

bool is_blank(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 || category == UTF8PROC_CATEGORY_ZS ||
         category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

void append_if_printable(char32_t code, std::string& text) {
  const utf8proc_category_t category = category_of(code);
  const bool is_unprintable = code == 0xFFFD || category == UTF8PROC_CATEGORY_CC ||
                              category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_CO;
  if (is_unprintable && code != '\t' && code != '\n' && code != '\r') return;
  append_character(is_blank(code) ? ' ' : code, text);
}

void append_ideograph_apart(char32_t code, std::string& text) {
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  const bool apart = code >= kBlocks[0].first && std::ranges::any_of(kBlocks, [&](auto block) {
                       return code >= block.first && code <= block.second;
                     });
  if (apart) text += ' ';
  append_character(code, text);
  if (apart) text += ' ';
}

void append_without_accents(char32_t code, std::string& text) {
  std::array<utf8proc_int32_t, 4> parts{};
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(),
                                             parts.size(), UTF8PROC_DECOMPOSE, nullptr);
  for (const char32_t part : std::span(parts).first(count)) {
    if (category_of(part) != UTF8PROC_CATEGORY_MN) append_character(part, text);
  }
}

void add_bert_steps(bpe::object step, const BertCleaning& stated, std::vector<Cleaning>& steps) {
  const auto add = [&](void (*append)(char32_t, std::string&)) {
    steps.emplace_back([=](std::string_view text) { return each_character(text, append); });
  };
  const bool lowers = stated.lowers.value_or(flag(step, "lowercase", true));
  if (flag(step, "clean_text", true)) add(append_if_printable);
  if (stated.parts_ideographs.value_or(flag(step, "handle_chinese_chars", true)))
    add(append_ideograph_apart);
  if (stated.strips_accents.value_or(flag(step, "strip_accents", lowers)))
    add(append_without_accents);
  if (lowers) steps.emplace_back(to_lower_case);
}

Cleaning read_strip(bpe::object step) {
  return
      [left = flag(step, "strip_left"), right = flag(step, "strip_right")](std::string_view text) {
        while (left && !text.empty() && is_blank(first_character(text).code))
          text.remove_prefix(first_character(text).size_bytes);
        while (right && !text.empty() && is_blank(last_character(text).code))
          text.remove_suffix(last_character(text).size_bytes);
        return std::string(text);
      };
}

// As converters from SentencePiece write it, for runs of spaces.
Cleaning read_replace(bpe::object step) {
  const std::string content(field<std::string_view>(step, "content"));
  if (bpe::optional_field<std::string_view>(field<bpe::object>(step, "pattern"), "Regex") !=
          " {2,}" ||
      content.size() > bpe::kSpaceMark.size()) {
    refuse_step("normalizer", "Replace of anything but runs of spaces");
  }
  return [content](std::string_view text) {
    std::string result;
    for (size_t at = 0; (at = text.find("  ")) != text.npos;) {
      result.append(text.substr(0, at)).append(content);
      text.remove_prefix(std::min(text.find_first_not_of(' ', at), text.size()));
    }
    return result.append(text);
  };
}

}  // namespace

void refuse_step(std::string_view stage, std::string_view name) {
  throw_input_error(
      "the {} \"{}\" is not supported. For an encoder, Octavo reads WordPiece as BERT has it, and "
      "Unigram as XLM-RoBERTa has it.",
      stage, name);
}

std::vector<Cleaning> read_cleanings(bpe::object root, const BertCleaning& stated) {
  std::vector<Cleaning> steps;
  std::set<std::string_view> types;
  for (const bpe::object step : bpe::steps_of(root, "normalizer", "normalizers")) {
    const std::string_view type = bpe::type_of(step);
    // Each may make a text longer.
    if (!types.insert(type).second) refuse_step("second normalizer", type);
    if (type == "BertNormalizer") {
      add_bert_steps(step, stated, steps);
    } else if (type == "Precompiled") {
      steps.push_back(read_character_map(field<std::string_view>(step, "precompiled_charsmap")));
    } else if (type == "Strip") {
      steps.push_back(read_strip(step));
    } else if (type == "Replace") {
      steps.push_back(read_replace(step));
    } else if (type == "Lowercase" || type == "NFC") {
      steps.emplace_back(type == "NFC" ? bpe::to_nfc : to_lower_case);
    } else {
      refuse_step("normalizer", type);
    }
  }
  return steps;
}

}  // namespace octavo::words

namespace octavo {

std::string to_lower_case(std::string_view text) {
  return words::each_character(text, [](char32_t code, std::string& lower) {
    append_character(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)), lower);
    // The one capital whose small letter is two characters.
    if (code == U'İ') append_character(0x307, lower);
  });
}

}  // namespace octavo
