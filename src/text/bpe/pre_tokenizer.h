#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/bpe/pattern.h"

namespace octavo::bpe {

// Cuts text into the pieces that merges stay within. Each step cuts the pieces of the one before.
class PreTokenizer {
 public:
  void add_split(std::string_view pattern);
  void add_digits(bool individual_digits);
  void add_prefix_space();
  // The pattern that the ByteLevel step has built in.
  void add_gpt2_split();

  void split(std::string_view text, const TextSink& sink) const { run_step(0, text, sink); }

 private:
  void run_step(size_t step, std::string_view text, const TextSink& sink) const;

  // A step without a pattern puts a space before each piece that has none.
  std::vector<std::optional<Pattern>> steps_;
};

}  // namespace octavo::bpe
