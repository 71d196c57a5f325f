#include "ops/batch.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace octavo {

void Batch::reserve(int max_tokens, int max_page_entries) {
  tokens.reserve(max_tokens);
  positions.reserve(max_tokens);
  spans.reserve(max_tokens);
  span_of_row.reserve(max_tokens);
  snapshot_slots.reserve(max_tokens);
  page_table.reserve(max_page_entries);
}

void Batch::clear() {
  tokens.clear();
  positions.clear();
  spans.clear();
  span_of_row.clear();
  snapshot_slots.clear();
  page_table.clear();
  placed_rows.clear();
  image_rows.clear();
  image_values.clear();
}

void Batch::add_span(std::span<const TokenId> span_tokens, int first_position,
                     std::span<const PageId> pages, SlotId state_slot,
                     std::span<const TokenId> drafts) {
  const auto token_count = static_cast<int>(span_tokens.size() + drafts.size());
  const size_t page_count = divide_up(first_position + token_count, kPageTokens);
  OCTAVO_CHECK(token_count > 0 && page_count <= pages.size());

  span_of_row.insert(span_of_row.end(), token_count, static_cast<int32_t>(spans.size()));
  spans.push_back({.first_row = rows(),
                   .token_count = token_count,
                   .first_position = first_position,
                   .first_page_entry = static_cast<int32_t>(page_table.size()),
                   .state_slot = state_slot,
                   .source_slot = state_slot,
                   .draft_count = static_cast<int32_t>(drafts.size())});
  snapshot_slots.insert(snapshot_slots.end(), token_count, SlotId::kNone);
  tokens.insert(tokens.end(), span_tokens.begin(), span_tokens.end());
  tokens.insert(tokens.end(), drafts.begin(), drafts.end());
  for (int i = 0; i < token_count; ++i) positions.push_back(first_position + i);
  page_table.insert(page_table.end(), pages.begin(), pages.begin() + page_count);
}

void Batch::add_part(std::span<const TokenId> sequence, int first_position, int count,
                     std::span<const PageId> pages, SlotId state_slot,
                     std::span<const TokenId> drafts) {
  add_span(sequence.subspan(first_position, count), first_position, pages, state_slot, drafts);
  Span& span = spans.back();
  span.sequence_tokens = static_cast<int32_t>(sequence.size());
  std::ranges::reverse_copy(
      sequence.first(first_position).last(std::min(first_position, kPrecedingTokens)),
      span.preceding.begin());
}

void Batch::set_window_pages(std::span<const PageId> pages) {
  Span& span = spans.back();
  const size_t count = page_table.size() - span.first_page_entry;
  OCTAVO_CHECK(count <= pages.size());
  span.first_window_entry = static_cast<int32_t>(page_table.size());
  page_table.insert(page_table.end(), pages.begin(), pages.begin() + count);
}

void Batch::list_first_rows(std::vector<int32_t>& list) const {
  list.clear();
  for (const Span& span : spans) {
    if (span.first_position == 0 && span.token_count > 0) list.push_back(span.first_row);
  }
}

void Batch::list_adapters(std::vector<AdapterId>& list) const {
  list.clear();
  if (std::ranges::count(spans, AdapterId::kNone, &Span::adapter) == std::ssize(spans)) return;
  for (const Span& span : spans) list.insert(list.end(), span.token_count, span.adapter);
}

}  // namespace octavo
