#include "text/bpe/stages.h"

#include <string>

#include "base/strings.h"
#include "text/utf8.h"

namespace octavo::bpe {
namespace {

string_view replaced_by(object step) {
  const auto text = optional_field<string_view>(field<object>(step, "pattern"), "String");
  if (!text || text->empty() || first_character(*text).size_bytes != text->size()) {
    refuse_part("Replace pattern", "longer than one character");
  }
  return *text;
}

Pattern::Matches read_behavior(object step) {
  using enum Pattern::Matches;
  const auto behavior = field<string_view>(step, "behavior");
  // It swaps matches and gaps.
  const bool inverts = flag(step, "invert");
  if (behavior == "Isolated") return kIsolated;
  if (behavior == "Removed") return inverts ? kOnly : kRemoved;
  if (behavior == "MergedWithPrevious" && !inverts) return kMergedWithPrevious;
  if (behavior == "MergedWithNext" && !inverts) return kMergedWithNext;
  refuse_part(inverts ? "inverted Split behavior" : "Split behavior", behavior);
}

void add_split(object step, PreTokenizer& result) {
  const auto pattern = field<object>(step, "pattern");
  const auto regex = optional_field<string_view>(pattern, "Regex");
  result.add_split(
      regex ? std::string(*regex) : regex_of_text(field<string_view>(pattern, "String")),
      read_behavior(step));
}

// Of a Metaspace step, in a pre-tokenizer or a decoder.
PreTokenizer::Prefix read_prefix(object step) {
  using enum PreTokenizer::Prefix;
  const auto mark = field<string_view>(step, "replacement");
  if (mark != kSpaceMark) refuse_part("Metaspace replacement", mark);
  const string_view scheme = optional_field<string_view>(step, "prepend_scheme").value_or("always");
  if (scheme == "never" || !flag(step, "add_prefix_space", true)) return kNever;
  if (scheme != "first" && scheme != "always") refuse_part("prepend_scheme", scheme);
  return scheme == "first" ? kFirst : kAlways;
}

}  // namespace

void add_metaspace(object step, PreTokenizer& result) {
  result.add_spaces(kSpaceMark, read_prefix(step));
  if (flag(step, "split", true)) result.add_split(kSpaceMark, Pattern::Matches::kMergedWithNext);
}

Normalizer read_normalizer(object root) {
  using enum Normalizer::Step::Kind;
  Normalizer result;
  for (const object step : steps_of(root, "normalizer", "normalizers")) {
    const string_view type = type_of(step);
    if (type == "NFC") {
      result.add({kNfc});
    } else if (type == "Prepend") {
      result.add({kPrepend, std::string(field<string_view>(step, "prepend"))});
    } else if (type == "Replace") {
      const std::string replaced(replaced_by(step));
      result.add({kReplace, std::string(field<string_view>(step, "content")), replaced});
    } else {
      refuse_part("normalizer", type);
    }
  }
  return result;
}

PreTokenizer read_pre_tokenizer(object root, Spelling spelling) {
  PreTokenizer result;
  bool is_byte_level = false;
  for (const object step : steps_of(root, "pre_tokenizer", "pretokenizers")) {
    const string_view type = type_of(step);
    if (is_byte_level) refuse_part("pre_tokenizer after ByteLevel", type);
    if (type == "Split") {
      add_split(step, result);
    } else if (type == "Digits") {
      result.add_digits(flag(step, "individual_digits"));
    } else if (type == "ByteLevel" && spelling == Spelling::kByteLevel) {
      is_byte_level = true;
      if (flag(step, "add_prefix_space")) result.add_spaces(" ", PreTokenizer::Prefix::kAlways);
      if (flag(step, "use_regex", true)) result.add_gpt2_split();
    } else if (type == "Metaspace" && spelling == Spelling::kSentencePiece) {
      add_metaspace(step, result);
    } else {
      refuse_part("pre_tokenizer", type);
    }
  }
  if (!is_byte_level && spelling == Spelling::kByteLevel)
    refuse_part("pre_tokenizer without", "ByteLevel");
  return result;
}

bool read_decoder(object root, Spelling spelling) {
  bool strips = false;
  for (const object step : steps_of(root, "decoder", "decoders")) {
    const string_view type = type_of(step);
    if (spelling == Spelling::kByteLevel) {
      if (type != "ByteLevel") refuse_part("decoder", type);
    } else if (type == "Metaspace") {
      strips = read_prefix(step) != PreTokenizer::Prefix::kNever;
    } else if (type == "Strip" && field<string_view>(step, "content") == " " &&
               field<uint64_t>(step, "start") <= 1 && field<uint64_t>(step, "stop") == 0) {
      strips = field<uint64_t>(step, "start") == 1;
    } else if (type == "Replace"
                   ? replaced_by(step) != kSpaceMark || field<string_view>(step, "content") != " "
                   : type != "ByteFallback" && type != "Fuse") {
      refuse_part("decoder", type);
    }
  }
  return strips;
}

}  // namespace octavo::bpe
