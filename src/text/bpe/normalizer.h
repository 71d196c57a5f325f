#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"

namespace octavo::bpe {

// What SentencePiece writes for a space.
inline constexpr std::string_view kSpaceMark = "\u2581";

std::string replace_all(std::string_view text, std::string_view old_part,
                        std::string_view new_part);

// Changes each stretch of text between added tokens.
class Normalizer {
 public:
  struct Step {
    enum class Kind { kNfc, kPrepend, kReplace };

    Kind kind = Kind::kNfc;
    std::string text;
    // One character.
    std::string replaced;
  };

  // Throws an InputError if there are too many, or if this one could make a text much longer.
  void add(Step step);

  bool empty() const { return steps_.empty(); }
  // Nothing is put before a text that goes on from another.
  MarkedText apply(MarkedText text, bool goes_on = false) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace octavo::bpe
