#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace octavo::bpe {

using TextSink = std::function<void(std::string_view)>;

// A regular expression in the dialect of tokenizer.json, run by PCRE2. Texts must be valid UTF-8.
class Pattern {
 public:
  // Throws an InputError for syntax that is broken, or that PCRE2 would read differently.
  explicit Pattern(std::string_view source);

  // What becomes of the matches. The stretches between them are pieces, except with kOnly.
  enum class Matches { kIsolated, kOnly, kRemoved, kMergedWithPrevious, kMergedWithNext };

  // Passes on the pieces, in order.
  void split(std::string_view text, Matches matches, const TextSink& sink) const;
  bool occurs_in(std::string_view text) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace octavo::bpe
