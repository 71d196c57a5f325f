// Calls whose name stands bare. Their arguments are JSON with some liberties, and are rewritten as
// JSON while they are read: bare keys, Gemma's quotes, and Python's quotes, words and keywords.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "base/failure.h"
#include "text/output/call_reader.h"
#include "text/output/parameter_schema.h"

namespace octavo {
namespace {

class NamedCallReader final : public CallReader {
 public:
  explicit NamedCallReader(ToolFormat format) : format_(format) {}

  Progress read(char byte) override {
    if (json_.empty()) return read_name(byte);
    if (quote_ != 0) return read_in_string(byte);
    if (!word_.empty() && word_.front() == kGemmaQuote.front()) return read_opening_quote(byte);
    if (kMarks.find(byte) != std::string_view::npos) return read_mark(byte);
    if (!word_.empty() || !is_blank(byte)) word_ += byte;
    return Progress::kOpen;
  }

  std::string_view arguments_so_far() override {
    return std::string_view(json_).substr(
        0, json_.size() - (closers_.empty() && !json_.empty() ? 1 : 0));
  }

 private:
  static constexpr std::string_view kMarks = "{}[]():=,\"'";
  static constexpr size_t kMaxNameBytes = 512;

  Progress read_name(char byte) {
    if (word_.empty() && is_blank(byte)) return Progress::kOpen;
    const bool is_python = format_ == ToolFormat::kOlmo3;
    if (byte != (is_python ? '(' : '{')) {
      word_ += byte;
      return byte == '\n' || byte == '<' || word_.size() > kMaxNameBytes ? Progress::kNotACall
                                                                         : Progress::kOpen;
    }
    std::string name = take_word();
    if (format_ == ToolFormat::kGemma4) {
      if (!name.starts_with(kGemmaNamePrefix)) return Progress::kNotACall;
      name.erase(0, kGemmaNamePrefix.size());
    }
    // [ARGS] follows it, and in some models an id before that.
    if (format_ == ToolFormat::kMistralArgs) name.resize(std::min(name.size(), name.find('[')));
    call_.name = std::move(name);
    json_ = "{";
    closers_ = is_python ? ")" : "}";
    return call_.name.empty() ? Progress::kNotACall : Progress::kOpen;
  }

  std::string take_word() {
    word_.resize(word_.find_last_not_of(kBlanks) + 1);
    return std::exchange(word_, {});
  }

  Progress read_opening_quote(char byte) {
    word_ += byte;
    if (word_ != kGemmaQuote)
      return kGemmaQuote.starts_with(word_) ? Progress::kOpen : Progress::kNotACall;
    word_.clear();
    open_string(kGemmaQuote.front());
    return Progress::kOpen;
  }

  void open_string(char quote) {
    quote_ = quote;
    json_ += '"';
  }

  Progress read_mark(char byte) {
    const std::string word = take_word();
    if (byte == ':' || byte == '=') {
      json_.append(word.empty() ? "" : dump_json(word)).append(": ");
      return Progress::kOpen;
    }
    json_ += word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
    if (byte == '"' || byte == '\'') {
      open_string(byte);
    } else if (byte == ',') {
      json_ += ", ";
    } else if (const size_t kind = std::string_view("{[(").find(byte);
               kind != std::string_view::npos) {
      json_ += byte == '{' ? '{' : '[';
      closers_ += "}])"[kind];
    } else {
      return close(byte);
    }
    return Progress::kOpen;
  }

  Progress close(char byte) {
    if (byte != closers_.back()) return Progress::kNotACall;
    closers_.pop_back();
    json_ += byte == '}' || closers_.empty() ? '}' : ']';
    if (!closers_.empty()) return Progress::kOpen;
    call_.arguments = json_;
    const bool is_json = failure_of([&] { parse_json(json_, "arguments"); }).empty();
    return is_json ? Progress::kWhole : Progress::kNotACall;
  }

  Progress read_in_string(char byte) {
    if (quote_ == kGemmaQuote.front()) {
      read_in_raw_string(byte);
    } else if (std::exchange(escaped_, false)) {
      json_.append(byte == '\'' ? "" : "\\").push_back(byte);
    } else if (byte == '\\') {
      escaped_ = true;
    } else if (byte == quote_) {
      close_string();
    } else {
      append_raw(byte);
    }
    return Progress::kOpen;
  }

  // It has no escapes. `word_` holds what may be the closing quote.
  void read_in_raw_string(char byte) {
    word_ += byte;
    while (!kGemmaQuote.starts_with(word_)) {
      append_raw(word_.front());
      word_.erase(0, 1);
    }
    if (word_ != kGemmaQuote) return;
    word_.clear();
    close_string();
  }

  void append_raw(char byte) {
    const bool is_plain = static_cast<unsigned char>(byte) >= ' ' && byte != '"' && byte != '\\';
    json_ += is_plain ? std::string(1, byte) : escape_json({&byte, 1});
  }

  void close_string() {
    quote_ = 0;
    json_ += '"';
  }

  ToolFormat format_;
  // Empty until the name has ended.
  std::string json_;
  // A name, key or scalar so far.
  std::string word_;
  // What ends each value that is open.
  std::string closers_;
  // Within a string, the first byte of its quote.
  char quote_ = 0;
  bool escaped_ = false;
};

}  // namespace

std::unique_ptr<CallReader> make_named_call_reader(ToolFormat format) {
  return std::make_unique<NamedCallReader>(format);
}

}  // namespace octavo
