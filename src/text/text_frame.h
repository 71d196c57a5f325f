#pragma once

#include <vector>

#include "base/token_id.h"

namespace octavo {

// What a tokenizer puts around one text, or around and between two.
struct TextFrame {
  std::vector<TokenId> before;
  std::vector<TokenId> between;
  std::vector<TokenId> after;
  // The second text, and what follows it, have the type 1.
  bool marks_second = false;

  size_t size() const { return before.size() + between.size() + after.size(); }
};

}  // namespace octavo
