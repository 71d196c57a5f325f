#include "text/words/word_tokenizer.h"

#include "base/work_watch.h"
#include "text/bpe/added_tokens.h"
#include "text/bpe/file_parts.h"
#include "text/bpe/stages.h"
#include "text/utf8.h"
#include "text/words/cleaning.h"
#include "text/words/word_model.h"

namespace octavo {
namespace {

using Matches = bpe::Pattern::Matches;

bpe::PreTokenizer read_word_splitter(bpe::object root) {
  bpe::PreTokenizer splitter;
  for (const bpe::object step : bpe::steps_of(root, "pre_tokenizer", "pretokenizers")) {
    const std::string_view type = bpe::type_of(step);
    if (type == "BertPreTokenizer") {
      splitter.add_split(R"([\p{P}$+<=>^`|~]|[^\s\p{P}$+<=>^`|~]+)", Matches::kOnly);
    } else if (type == "WhitespaceSplit") {
      splitter.add_split(R"(\s+)", Matches::kRemoved);
    } else if (type == "Metaspace") {
      bpe::add_metaspace(step, splitter);
    } else {
      words::refuse_step("pre_tokenizer", type);
    }
  }
  return splitter;
}

std::optional<TextFrame> read_word_frame(bpe::object root, bool for_pair) {
  const auto step = bpe::optional_field<bpe::object>(root, "post_processor");
  if (!step) return for_pair ? std::nullopt : std::optional(TextFrame());
  const std::string_view type = bpe::type_of(*step);
  if (type == "TemplateProcessing") return bpe::read_frame(*step, for_pair);
  const bool is_bert = type == "BertProcessing";
  if (!is_bert && type != "RobertaProcessing") words::refuse_step("post_processor", type);
  const auto id_of = [&](std::string_view name) {
    bpe::element id;
    if ((*step)[name].at(1).get(id) != simdjson::SUCCESS)
      throw_input_error("\"{}\" must be a token and its id.", name);
    return bpe::as_id(id, name);
  };
  const size_t separators = for_pair ? (is_bert ? 1 : 2) : 0;
  return TextFrame{
      {id_of("cls")}, std::vector(separators, id_of("sep")), {id_of("sep")}, is_bert && for_pair};
}

}  // namespace

struct WordTokenizer::Parts {
  Parts(bpe::object root, const BertCleaning& stated)
      : cleanings(words::read_cleanings(root, stated)),
        splitter(read_word_splitter(root)),
        model(bpe::field<bpe::object>(root, "model"), bpe::list_added_tokens(root).size()),
        frame(*read_word_frame(root, false)),
        pair_frame(read_word_frame(root, true)) {
    bpe::read_added_tokens(root, model.vocabulary.size(), model.vocabulary, raw_tokens,
                           cleaned_tokens,
                           [&](std::string_view content) { return cleaned(content); });
  }

  std::string cleaned(std::string_view raw) const {
    std::string text(raw);
    for (const words::Cleaning& clean : cleanings) {
      check_in(2 * text.size());
      text = clean(text);
    }
    return text;
  }

  std::vector<words::Cleaning> cleanings;
  bpe::PreTokenizer splitter;
  words::WordModel model;
  TextFrame frame;
  std::optional<TextFrame> pair_frame;
  bpe::AddedTokens raw_tokens;
  bpe::AddedTokens cleaned_tokens;
};

WordTokenizer::WordTokenizer(const std::filesystem::path& tokenizer_json,
                             const BertCleaning& stated) {
  bpe::with_root_of(tokenizer_json, [&](bpe::object root) {
    parts_ = std::make_shared<const Parts>(root, stated);
  });
}

std::vector<TokenId> WordTokenizer::encode(std::string_view text) const {
  bpe::check_text(text);
  std::vector<TokenId> ids;
  const bpe::TextSink encode_word = [&](std::string_view word) { parts_->model.encode(word, ids); };
  const bpe::TextSink encode_raw = [&](std::string_view part) {
    const std::string cleaned = parts_->cleaned(part);
    const bpe::TextSink encode_cleaned = [&](std::string_view stretch) {
      const bool is_first = part.data() == text.data() && stretch.data() == cleaned.data();
      parts_->splitter.split(stretch, is_first ? bpe::TextStart::kFirst : bpe::TextStart::kLater,
                             encode_word);
    };
    parts_->cleaned_tokens.cut_out(cleaned, nullptr, encode_cleaned, ids);
  };
  parts_->raw_tokens.cut_out(text, nullptr, encode_raw, ids);
  return ids;
}

std::string WordTokenizer::decode(std::span<const TokenId> ids) const {
  std::string text;
  for (const TokenId id : ids) parts_->model.append_text(id, text);
  return replace_invalid_utf8(std::string_view(text).substr(text.starts_with(' ') ? 1 : 0));
}

int WordTokenizer::size() const { return parts_->model.vocabulary.size(); }

std::string WordTokenizer::token_name(TokenId id) const {
  return std::string(parts_->model.vocabulary.name(id));
}

const TextFrame& WordTokenizer::frame() const { return parts_->frame; }

const std::optional<TextFrame>& WordTokenizer::pair_frame() const { return parts_->pair_frame; }

}  // namespace octavo
