#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/bpe/pattern.h"

namespace octavo::bpe {

// Where a stretch of text between added tokens stands.
enum class TextStart { kFirst, kLater, kGoesOn };

// Cuts text into the pieces that merges stay within. Each step cuts the pieces of the one before.
class PreTokenizer {
 public:
  enum class Prefix { kNever, kFirst, kAlways };

  void add_split(std::string_view pattern, Pattern::Matches matches = Pattern::Matches::kIsolated);
  void add_digits(bool individual_digits);
  // Spells spaces like this, and puts one before a piece that has none.
  void add_spaces(std::string_view spelling, Prefix prefix);
  // The pattern that the ByteLevel step has built in.
  void add_gpt2_split();

  void split(std::string_view text, TextStart start, const TextSink& sink) const {
    run_step(0, text, start, sink);
  }

 private:
  // With a pattern it splits, and otherwise it deals with spaces.
  struct Step {
    std::optional<Pattern> pattern;
    Pattern::Matches matches{};
    std::string_view space;
    Prefix prefix{};
  };

  void add(Step step);
  void run_step(size_t index, std::string_view text, TextStart start, const TextSink& sink) const;

  std::vector<Step> steps_;
};

}  // namespace octavo::bpe
