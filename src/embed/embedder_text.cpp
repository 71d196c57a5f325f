#include "embed/embedder_text.h"

#include <algorithm>

#include "checkpoint/settings.h"
#include "loader/model_text.h"

namespace octavo {
namespace {

void append(std::vector<TokenId>& tokens, std::span<const TokenId> more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

std::span<const TokenId> kept_of(std::span<const TokenId> tokens, size_t count,
                                 Truncation truncation) {
  return truncation.keeps_end ? tokens.last(count) : tokens.first(count);
}

WordTokenizer read_words(const SourceOptions& options, ModelSource& model) {
  const std::unique_ptr<ModelSource> own = open_own_tokenizer(options);
  ModelSource& source = own ? *own : model;
  BertCleaning stated;
  if (const auto path = source.find("tokenizer_config.json")) {
    const Settings config = Settings::read(*path);
    if (config.text("tokenizer_class").value_or("BertTokenizer").starts_with("BertTokenizer")) {
      stated = {.lowers = config.flag("do_lower_case"),
                .strips_accents = config.flag("strip_accents"),
                .parts_ideographs = config.flag("tokenize_chinese_chars")};
    }
  }
  return {source.require("tokenizer.json"), stated};
}

}  // namespace

EmbedderText::EmbedderText(const SourceOptions& options, const EmbedderPlan& plan)
    : words_(read_words(options, *plan.source)),
      settings_(plan.sentences),
      vocab_size_(plan.encoder.value().config.vocab_size),
      max_tokens_(plan.max_tokens) {
  if (words_->size() > vocab_size_) {
    throw_input_error("{}: the tokenizer has {} tokens, and the model only {}. Use its own.",
                      plan.source->name(), words_->size(), vocab_size_);
  }
  if (plan.scores() && !words_->pair_frame()) {
    throw_input_error("{}: tokenizer.json does not say how two texts are joined.",
                      plan.source->name());
  }
}

EmbedderText::EmbedderText(const Tokenizer& tokenizer, SentenceSettings settings, int vocab_size,
                           int max_tokens)
    : pieces_(&tokenizer),
      settings_(std::move(settings)),
      vocab_size_(vocab_size),
      max_tokens_(max_tokens) {}

std::vector<TokenId> EmbedderText::encode(std::string_view text) const {
  const std::string lowered = settings_.lower_case ? to_lower_case(text) : "";
  if (settings_.lower_case) text = lowered;
  return words_ ? words_->encode(text) : pieces_->encode(text, {.add_special_tokens = false});
}

std::vector<TokenId> EmbedderText::encode_with_prompt(std::string_view text) const {
  return encode(settings_.prompt + std::string(text));
}

std::string EmbedderText::decode(std::span<const TokenId> tokens) const {
  return words_ ? words_->decode(tokens) : pieces_->decode(tokens);
}

std::string EmbedderText::token_name(TokenId token) const {
  return words_ ? words_->token_name(token) : pieces_->token_name(token);
}

const TextFrame& EmbedderText::frame() const { return words_ ? words_->frame() : pieces_->frame(); }

size_t EmbedderText::room_for(size_t tokens, const TextFrame& frame, Truncation truncation) const {
  const size_t most = truncation.kept_tokens.value_or(max_tokens_);
  if (tokens + frame.size() == 0) throw InputError("must not be empty");
  if (tokens + frame.size() <= most) return tokens;
  if (!truncation.kept_tokens) {
    throw_input_error(
        "has {} tokens, but this model's maximum context length is {} tokens. Split it, or set "
        "`truncate_prompt_tokens` to -1",
        tokens + frame.size(), most);
  }
  if (most > frame.size()) return most - frame.size();
  throw_input_error("would be cut to nothing, since the model adds {} tokens of its own",
                    frame.size());
}

Request EmbedderText::for_text(std::string_view text, bool adds_frame,
                               Truncation truncation) const {
  return for_tokens(encode_with_prompt(text), adds_frame ? frame() : TextFrame(), truncation);
}

Request EmbedderText::for_tokens(std::span<const TokenId> tokens, const TextFrame& frame,
                                 Truncation truncation) const {
  const auto stray = std::ranges::find_if(tokens, [&](TokenId id) { return id >= vocab_size_; });
  if (stray != tokens.end()) {
    throw_input_error(
        "has the token id {}, but the model's ids are 0 to {}. Send text, as LangChain does with "
        "check_embedding_ctx_length=False",
        *stray, vocab_size_ - 1);
  }
  Request request = {.prompt = frame.before, .max_tokens = 0};
  append(request.prompt, kept_of(tokens, room_for(tokens.size(), frame, truncation), truncation));
  append(request.prompt, frame.after);
  return request;
}

Request EmbedderText::for_pair(std::span<const TokenId> first, std::span<const TokenId> second,
                               Truncation truncation) const {
  const TextFrame& frame = words_.value().pair_frame().value();
  const size_t room = room_for(first.size() + second.size(), frame, truncation);
  const size_t of_shorter = std::min({first.size(), second.size(), room / 2});
  const size_t of_first = first.size() <= second.size() ? of_shorter : room - of_shorter;
  Request request = {.prompt = frame.before, .max_tokens = 0};
  append(request.prompt, kept_of(first, of_first, truncation));
  append(request.prompt, frame.between);
  if (frame.marks_second) request.second_text_at = request.prompt.size();
  append(request.prompt, kept_of(second, room - of_first, truncation));
  append(request.prompt, frame.after);
  return request;
}

}  // namespace octavo
