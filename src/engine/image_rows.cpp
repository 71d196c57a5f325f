#include "engine/image_rows.h"

#include <algorithm>
#include <charconv>

namespace octavo {

std::vector<ContentMark> marks_of(std::span<const PromptImage> images) {
  constexpr size_t kDigits = 8;
  std::vector<ContentMark> marks;
  for (const PromptImage& placed : images) {
    ContentMark& mark = marks.emplace_back(ContentMark{placed.first_token, placed.image->tokens()});
    const char* digits = placed.image->digest.data();
    for (TokenId& id : mark.digest) {
      uint32_t bits = 0;
      digits = std::from_chars(digits, digits + kDigits, bits, 16).ptr;
      id = static_cast<TokenId>(bits | 1U << 31);
    }
  }
  return marks;
}

// An image's tokens share one time, and count their height and width from it. The text goes on
// after the image's longer side.
void add_image_rows(std::span<const PromptImage> images, Batch& batch) {
  if (images.empty()) return;
  const Span& span = batch.spans.back();
  auto next = images.begin();
  // By how much RoPE's positions lag those in the sequence.
  int lag = 0;
  for (int row = span.first_row; row < span.first_row + span.token_count; ++row) {
    const int position = batch.positions[row];
    if (position < images.front().first_token) continue;
    for (; next != images.end() && position >= next->first_token + next->image->tokens(); ++next)
      lag += next->image->tokens() - std::max(next->image->grid.width, next->image->grid.height);
    if (next == images.end() || position < next->first_token) {
      batch.placed_rows.push_back({row, {position - lag, position - lag, position - lag}});
      continue;
    }
    const int time = next->first_token - lag;
    const int index = position - next->first_token;
    const auto [down, across] = std::div(index, next->image->grid.width);
    batch.placed_rows.push_back({row, {time, time + down, time + across}});
    const size_t width = next->values->size() / next->image->tokens();
    const float* values = &(*next->values)[index * width];
    batch.image_rows.push_back(row);
    batch.image_values.insert(batch.image_values.end(), values, values + width);
  }
}

}  // namespace octavo
