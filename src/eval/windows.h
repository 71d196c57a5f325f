// From a text to the windows of tokens that are scored.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token_id.h"

namespace octavo {

// Disjoint runs of `context` tokens. Each is scored from an empty cache.
struct Windows {
  int context = 0;
  std::vector<TokenId> tokens;

  int count() const { return static_cast<int>(tokens.size() / context); }
  std::span<const TokenId> at(int index) const {
    return std::span(tokens).subspan(static_cast<size_t>(index) * context, context);
  }
};

// The first `count` windows, or every whole one. Throws an InputError that starts with `origin`
// if there are fewer, or none.
Windows cut_windows(std::vector<TokenId> tokens, int context, std::optional<int> count,
                    std::string_view origin);

// The text that AMD Quark scores: each line as a row of the WikiText data set, which is empty for
// a blank line and otherwise keeps its line end, with two line ends between rows.
std::string join_wikitext_rows(std::string_view text);

}  // namespace octavo
