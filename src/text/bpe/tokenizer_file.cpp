#include "text/bpe/tokenizer_file.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "text/bpe/byte_alphabet.h"
#include "text/bpe/file_parts.h"
#include "text/bpe/stages.h"

namespace octavo::bpe {
namespace {

void check_model_kind(object model) {
  const string_view type = optional_field<string_view>(model, "type").value_or("BPE");
  if (type != "BPE") refuse_part("model type", type);
  for (const string_view affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!optional_field<string_view>(model, affix).value_or("").empty()) {
      refuse_part("model option", affix);
    }
  }
  double dropout = 0;
  if (model["dropout"].get(dropout) == simdjson::SUCCESS && dropout != 0) {
    refuse_part("model option", "dropout");
  }
}

// A merge is spelled "a b" or ["a", "b"].
std::pair<string_view, string_view> read_pair(element merge) {
  if (array parts; merge.get(parts) == simdjson::SUCCESS && parts.size() == 2) {
    auto part = parts.begin();
    const auto left = as<string_view>(*part, "merges");
    return {left, as<string_view>(*++part, "merges")};
  }
  string_view text;
  if (merge.get(text) != simdjson::SUCCESS || text.find(' ') == string_view::npos) {
    throw_input_error("the merge {:.40} is not a pair of tokens.", simdjson::minify(merge));
  }
  return {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
}

MergeTable read_merges(array merges, const Vocabulary& vocabulary) {
  if (merges.size() > kMaxTokens) throw_input_error("there are over {} merges.", kMaxTokens);
  MergeTable table(merges.size());
  uint32_t rank = 0;
  const auto id_of = [&](string_view name) {
    if (const std::optional<TokenId> id = vocabulary.find(name)) return *id;
    throw_input_error("merge {} needs the token \"{}\", which the vocabulary lacks.", rank,
                      escape_controls(name));
  };
  std::string joined;
  for (const element merge : merges) {
    const auto [left, right] = read_pair(merge);
    table.add({id_of(left), id_of(right), id_of(joined.assign(left).append(right)), rank});
    ++rank;
  }
  return table;
}

std::bitset<256> find_word_ends(const Vocabulary& vocabulary) {
  if (!vocabulary.find(kSpaceMark)) return {};
  std::bitset<256> ends = ~std::bitset<256>();
  for (TokenId id = 0; id < vocabulary.size(); ++id) {
    const string_view name = vocabulary.name(id);
    for (size_t at = 0; (at = name.find(kSpaceMark, at + 1)) != string_view::npos;) {
      // A byte's token stands for any byte.
      if (name.substr(0, at).ends_with('>') && name.find("<0x") < at) return {};
      ends.reset(static_cast<unsigned char>(name[at - 1]));
    }
  }
  return ends;
}

// Every text must have tokens, so the unknown one is never needed.
void read_byte_tokens(bool has_unknown_token, Model& model) {
  const Vocabulary& vocabulary = model.vocabulary;
  const bool is_byte_level = vocabulary.spelling() == Spelling::kByteLevel;
  for (int byte = 0; byte < 256; ++byte) {
    const std::string alone(1, static_cast<char>(byte));
    std::optional<TokenId> id =
        vocabulary.find(is_byte_level ? spell_bytes(alone) : fmt::format("<0x{:02X}>", byte));
    if (!id && !is_byte_level) id = vocabulary.find(alone);
    if (!id && has_unknown_token) refuse_part("model option", "unk_token");
    model.byte_tokens[byte] = id.value_or(kNoToken);
  }
}

Model read_model(object source, size_t added_count, Spelling spelling) {
  const auto vocab = field<object>(source, "vocab");
  if (vocab.size() + added_count > kMaxTokens) {
    throw_input_error("there are over {} tokens.", kMaxTokens);
  }
  Model model{.vocabulary = Vocabulary(vocab.size() + added_count, spelling),
              .ignore_merges = flag(source, "ignore_merges")};
  for (const auto [name, id] : vocab) {
    model.vocabulary.add(name, as_id(id, name), Vocabulary::Source::kModel);
  }
  model.merges = read_merges(field<array>(source, "merges"), model.vocabulary);
  read_byte_tokens(optional_field<string_view>(source, "unk_token").has_value(), model);
  if (spelling == Spelling::kSentencePiece && !model.ignore_merges)
    model.word_ends = find_word_ends(model.vocabulary);
  return model;
}

void read_post_processor(object root, TokenizerFile& file) {
  bool has_template = false;
  for (const object step : steps_of(root, "post_processor", "processors")) {
    // That one only trims offsets.
    if (type_of(step) == "ByteLevel") continue;
    if (type_of(step) != "TemplateProcessing") refuse_part("post_processor", type_of(step));
    if (std::exchange(has_template, true)) refuse_part("second post_processor", type_of(step));
    file.frame = read_frame(step, /*for_pair=*/false);
  }
}

TokenizerFile read_root(object root) {
  const auto model = field<object>(root, "model");
  check_model_kind(model);
  const Spelling spelling =
      flag(model, "byte_fallback") ? Spelling::kSentencePiece : Spelling::kByteLevel;
  // Not in one initializer, whose finished members GCC 12 destroys twice if a later one throws.
  TokenizerFile file;
  file.normalizer = read_normalizer(root);
  file.pre_tokenizer = read_pre_tokenizer(root, spelling);
  file.strips_first_space = read_decoder(root, spelling);
  read_post_processor(root, file);

  file.model = read_model(model, list_added_tokens(root).size(), spelling);
  read_added_tokens(root, static_cast<TokenId>(field<object>(model, "vocab").size()),
                    file.model.vocabulary, file.raw_tokens, file.normalized_tokens,
                    [&](string_view content) {
                      return file.normalizer.apply({std::string(content), Author::kTemplate}).str();
                    });
  return file;
}

}  // namespace

TokenizerFile read_tokenizer_file(const std::filesystem::path& path) {
  TokenizerFile file;
  with_root_of(path, [&](object root) { file = read_root(root); });
  return file;
}

}  // namespace octavo::bpe
