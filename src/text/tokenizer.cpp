#include "text/tokenizer.h"

#include "base/error.h"
#include "text/bpe/byte_alphabet.h"
#include "text/bpe/file_parts.h"
#include "text/bpe/piece_encoder.h"
#include "text/bpe/tokenizer_file.h"
#include "text/marked_text.h"
#include "text/utf8.h"

namespace octavo {
namespace {

// `marks`, if there are any, are those of `text`.
std::vector<TokenId> encode_text(const bpe::TokenizerFile& file, std::string_view text,
                                 const MarkedText* marks, EncodeOptions options) {
  bpe::check_text(text);
  std::vector<TokenId> ids;
  if (options.add_special_tokens) ids = file.frame.before;

  bpe::PieceEncoder encoder(file.model, text.size(), ids,
                            marks != nullptr ? bpe::Specials::kSpelledOut : bpe::Specials::kKept);
  const bpe::TextSink encode_piece = [&](std::string_view piece) { encoder.encode(piece); };
  const bpe::TextSink encode_raw = [&](std::string_view part) {
    const bool is_first = part.data() == text.data();
    const MarkedText* own_marks = marks;
    MarkedText normalized;
    if (!file.normalizer.empty()) {
      // NFC may join characters of two authors, which matters less than where a special token is.
      const bool needs_marks = marks != nullptr && file.normalized_tokens.has_special();
      normalized = file.normalizer.apply(
          needs_marks ? marks->slice(part) : MarkedText(std::string(part), Author::kTemplate),
          is_first && options.goes_on);
      own_marks = &normalized;
      part = normalized.str();
    }
    const bpe::TextSink encode_normalized = [&](std::string_view stretch) {
      const bpe::TextStart first =
          options.goes_on ? bpe::TextStart::kGoesOn : bpe::TextStart::kFirst;
      file.pre_tokenizer.split(
          stretch, is_first && stretch.data() == part.data() ? first : bpe::TextStart::kLater,
          encode_piece);
    };
    file.normalized_tokens.cut_out(part, own_marks, encode_normalized, ids);
  };
  file.raw_tokens.cut_out(text, marks, encode_raw, ids);

  if (options.add_special_tokens) {
    ids.insert(ids.end(), file.frame.after.begin(), file.frame.after.end());
  }
  return ids;
}

}  // namespace

struct Tokenizer::Parts : bpe::TokenizerFile {};

Tokenizer::Tokenizer(const std::filesystem::path& tokenizer_json)
    : parts_(std::make_unique<Parts>(Parts{bpe::read_tokenizer_file(tokenizer_json)})) {}
Tokenizer::Tokenizer(std::unique_ptr<const Parts> parts) : parts_(std::move(parts)) {}

Tokenizer Tokenizer::of_bytes() {
  bpe::Model model{.vocabulary = bpe::Vocabulary(256), .merges = bpe::MergeTable(0)};
  for (TokenId byte = 0; byte < 256; ++byte) {
    const std::string name = bpe::spell_bytes(std::string(1, static_cast<char>(byte)));
    model.vocabulary.add(name, byte, bpe::Vocabulary::Source::kModel);
    model.byte_tokens[byte] = byte;
  }
  return Tokenizer(std::make_unique<Parts>(Parts{{.model = std::move(model)}}));
}

Tokenizer::~Tokenizer() = default;
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;

std::vector<TokenId> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  return encode_text(*parts_, text, nullptr, options);
}

std::vector<TokenId> Tokenizer::encode(const MarkedText& chat, EncodeOptions options) const {
  return encode_text(*parts_, chat.str(), &chat, options);
}

std::string Tokenizer::decode(std::span<const TokenId> ids, DecodeOptions options) const {
  std::string bytes;
  for (const TokenId id : ids) {
    if (!options.skip_special_tokens || !is_special(id)) bytes += token_bytes(id);
  }
  if (parts_->strips_first_space && bytes.starts_with(' ')) bytes.erase(0, 1);
  return replace_invalid_utf8(bytes);
}

const TextFrame& Tokenizer::frame() const { return parts_->frame; }

int Tokenizer::size() const { return parts_->model.vocabulary.size(); }

std::string_view Tokenizer::token_bytes(TokenId id) const {
  return parts_->model.vocabulary.bytes(id);
}

std::string Tokenizer::token_name(TokenId id) const {
  return std::string(parts_->model.vocabulary.name(id));
}

std::optional<TokenId> Tokenizer::find_token(std::string_view name) const {
  return parts_->model.vocabulary.find(name);
}

bool Tokenizer::is_special(TokenId id) const { return parts_->model.vocabulary.is_special(id); }

}  // namespace octavo
