#include "text/bpe/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <string>

#include "base/error.h"
#include "text/bpe/unicode_versions.h"

namespace octavo::bpe {
namespace {

template <auto kFree>
struct Freer {
  void operator()(auto* pointer) const { kFree(pointer); }
};

// The categories that stand-ins preserve.
constexpr auto kCategories =
    std::to_array<std::string_view>({"{L}", "{Lu}", "{Ll}", "{Lt}", "{Lm}", "{Lo}", "{M}", "{N}",
                                     "{Nd}", "{Nl}", "{No}", "{P}", "{Pc}", "{S}", "{Z}"});

[[noreturn]] void refuse(std::string_view syntax) {
  throw_input_error("the split pattern uses \"{}\", which Octavo does not support.", syntax);
}

void refuse_any_at_start(std::string_view source,
                         std::initializer_list<std::string_view> syntaxes) {
  for (const std::string_view syntax : syntaxes) {
    if (source.starts_with(syntax)) refuse(syntax);
  }
}

// The escape at the start of `source`, with its braces if it has any.
std::string_view first_escape(std::string_view source) {
  const bool has_braces =
      source.starts_with("\\p{") || source.starts_with("\\P{") || source.starts_with("\\x{");
  return source.substr(0, has_braces ? std::min(source.find('}'), source.size()) + 1 : 2);
}

std::string_view translate_escape(std::string_view escape) {
  // PCRE2's \s also takes U+180E.
  if (escape == "\\s") return "\\p{White_Space}";
  if (escape == "\\S") return "\\P{White_Space}";
  if (escape.size() < 2 || std::isalnum(static_cast<unsigned char>(escape[1])) == 0) return escape;
  if (std::string_view("dDfnrtx").find(escape[1]) != std::string_view::npos) return escape;
  if (std::ranges::count(kCategories, escape.substr(2)) == 0) refuse(escape);
  return escape;
}

// From the reference's engine, Oniguruma, to PCRE2.
std::string translate(std::string_view source) {
  std::string result;
  bool in_class = false;
  while (!source.empty()) {
    if (source[0] == '\\') {
      const std::string_view escape = first_escape(source);
      result += translate_escape(escape);
      source.remove_prefix(escape.size());
      continue;
    }
    // Oniguruma nests and intersects classes, repeats a counted repeat, and has other flags.
    if (in_class) {
      refuse_any_at_start(source, {"[", "&&"});
    } else {
      refuse_any_at_start(source, {"}+", "{,", "(?m", "(*"});
    }
    in_class = in_class ? source[0] != ']' : source[0] == '[';
    result += source[0];
    source.remove_prefix(1);
  }
  return result;
}

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

struct Match {
  size_t begin;
  size_t end;
};

class Matcher {
 public:
  Matcher(const pcre2_code* code, std::string_view text)
      : code_(code), copy_(with_stand_ins(text)), subject_(copy_ ? *copy_ : text) {
    // Backtracking over one long run is linear, and must not pass for a runaway pattern.
    const size_t limit = std::clamp<size_t>(16 * text.size(), 10'000'000, UINT32_MAX);
    pcre2_set_match_limit(context_.get(), limit);
  }

  std::optional<Match> find(size_t from) {
    const int status =
        pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(subject_.data()), subject_.size(), from,
                    PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
    if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (status < 0) {
      throw_input_error("The tokenizer's split pattern fails on this text ({}).", describe(status));
    }
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data_.get());
    return Match{bounds[0], bounds[1]};
  }

 private:
  const pcre2_code* code_;
  std::optional<std::string> copy_;
  std::string_view subject_;
  std::unique_ptr<pcre2_match_data, Freer<pcre2_match_data_free>> data_{
      pcre2_match_data_create(1, nullptr)};
  std::unique_ptr<pcre2_match_context, Freer<pcre2_match_context_free>> context_{
      pcre2_match_context_create(nullptr)};
};

}  // namespace

struct Pattern::Compiled {
  std::unique_ptr<pcre2_code, Freer<pcre2_code_free>> code;
};

Pattern::Pattern(std::string_view source) {
  const std::string translated = translate(source);
  auto compiled = std::make_shared<Compiled>();
  int error = 0;
  PCRE2_SIZE offset = 0;
  compiled->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()),
                                     translated.size(), PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE,
                                     &error, &offset, nullptr));
  if (!compiled->code) throw_input_error("the split pattern is broken ({}).", describe(error));

  uint32_t matches_empty = 0;
  pcre2_pattern_info(compiled->code.get(), PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty != 0) {
    throw_input_error("the split pattern can match empty text, which Octavo does not support.");
  }
  // Where the system forbids generated code, PCRE2 interprets the pattern instead.
  pcre2_jit_compile(compiled->code.get(), PCRE2_JIT_COMPLETE);
  compiled_ = std::move(compiled);
}

void Pattern::split(std::string_view text, Matches matches, const TextSink& sink) const {
  Matcher matcher(compiled_->code.get(), text);
  size_t start = 0;
  const auto cut_at = [&](size_t end, bool is_kept) {
    if (is_kept && end > start) sink(text.substr(start, end - start));
    start = end;
  };
  for (size_t done = 0; done < text.size();) {
    const std::optional<Match> match = matcher.find(done);
    if (!match) break;
    if (matches != Matches::kMergedWithPrevious) cut_at(match->begin, matches != Matches::kOnly);
    if (matches != Matches::kMergedWithNext) cut_at(match->end, matches != Matches::kRemoved);
    done = match->end;
  }
  cut_at(text.size(), matches != Matches::kOnly);
}

bool Pattern::occurs_in(std::string_view text) const {
  return Matcher(compiled_->code.get(), text).find(0).has_value();
}

}  // namespace octavo::bpe
