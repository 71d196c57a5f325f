#include "eval/windows.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace octavo {

Windows cut_windows(std::vector<TokenId> tokens, int context, std::optional<int> count,
                    std::string_view origin) {
  OCTAVO_CHECK(context >= 2 && count.value_or(1) >= 1);
  const size_t whole = tokens.size() / context;
  if (whole == 0) {
    throw_input_error(
        "{}: there is too little text: {} tokens, and one window takes {}. Use a longer text, or "
        "lower --context.",
        origin, tokens.size(), context);
  }
  if (count && std::cmp_greater(*count, whole)) {
    throw_input_error(
        "{}: there is too little text for {} windows of {} tokens: its {} tokens fill {}. Use a "
        "longer text, or lower --windows.",
        origin, *count, context, tokens.size(), whole);
  }
  tokens.resize((count ? *count : whole) * context);
  return {.context = context, .tokens = std::move(tokens)};
}

std::string join_wikitext_rows(std::string_view text) {
  std::string joined;
  while (!text.empty()) {
    const std::string_view row = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(row.size());
    if (row.find_first_not_of(" \t\n") != std::string_view::npos) joined += row;
    if (!text.empty()) joined += "\n\n";
  }
  return joined;
}

}  // namespace octavo
