#include "backend/gpu/device_batch.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backend/gpu/context.h"

namespace octavo::gpu {
namespace {

static_assert(kPageKeys == kPageTokens);

template <class Value>
bool same_bytes(const std::vector<Value>& a, const std::vector<Value>& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), std::span(a).size_bytes()) == 0);
}

// The positions and the span of each row follow from the spans.
bool same_batch(const Batch& a, const Batch& b) {
  return a.tokens == b.tokens && same_bytes(a.spans, b.spans) &&
         a.snapshot_slots == b.snapshot_slots && same_bytes(a.page_table, b.page_table);
}

int segments_up_to(int position) { return position / kSegmentKeys + 1; }

BatchSpan device_span(const Span& span) {
  const bool goes_on = span.first_position > 0 && span.source_slot == span.state_slot;
  return {.first_row = span.first_row,
          .rows = span.token_count,
          .first_position = span.first_position,
          .state_slot = static_cast<int>(span.state_slot),
          .source_slot = static_cast<int>(span.source_slot),
          .drafts = span.draft_count,
          .accepted_drafts = goes_on ? span.accepted_drafts : 0};
}

}  // namespace

void DeviceBatch::set(const Batch& batch) {
  if (same_batch(batch, uploaded_)) return;
  uploaded_.clear();
  plan_attention(batch);
  write_words(batch);
  input_.set(words_);
  uploaded_ = batch;
}

// A short span has too few queries to fill a device, so each of its segments gets a work-group.
void DeviceBatch::plan_attention(const Batch& batch) {
  rows_.resize(batch.rows());
  tiles_ = {};
  for (auto& list : tile_lists_) list.clear();
  partials_ = 0;
  for (const Span& span : batch.spans) {
    const int segments = segments_up_to(span.first_position + span.token_count - 1);
    const bool split =
        span.token_count <= 1 + kMaxDrafts &&
        partials_ - span.first_row + span.token_count * (segments - 1) <= kMaxSplitSegments;
    for (int row = span.first_row; row < span.first_row + span.token_count; ++row) {
      rows_[row] = {.token = batch.tokens[row],
                    .position = batch.positions[row],
                    .span = batch.span_of_row[row],
                    .snapshot_slot = static_cast<int>(batch.snapshot_slots[row]),
                    .pages_at = span.first_page_entry,
                    .window_pages_at = span.first_window_entry,
                    .sequence_tokens = span.sequence_tokens,
                    .first_partial = partials_,
                    .partials = split ? segments_up_to(batch.positions[row]) : 1};
      partials_ += rows_[row].partials;
    }
    add_tiles(span, split);
    if (split) {
      tiles_[0].segments = std::max<int>(tiles_[0].segments, std::bit_ceil<uint32_t>(segments));
    }
  }
}

void DeviceBatch::add_tiles(const Span& span, bool split) {
  Tiles& tiles = tiles_[split ? 0 : 1];
  for (int done = 0; done < span.token_count; done += kQueryTileRows) {
    const int rows = std::min(span.token_count - done, kQueryTileRows);
    tile_lists_[split ? 0 : 1].push_back({.first_row = span.first_row + done, .rows = rows});
    ++tiles.count;
    tiles.most_rows = std::max(tiles.most_rows, rows);
  }
}

void DeviceBatch::write_words(const Batch& batch) {
  const auto end = [&] { return static_cast<int>(words_.size()); };
  words_.assign(rows_.size() * sizeof(BatchRow) / sizeof(int32_t), 0);
  spans_at_ = end();
  for (const Span& span : batch.spans) {
    const BatchSpan own = device_span(span);
    append_words(words_, std::span(&own, 1));
  }
  for (size_t kind = 0; kind < tiles_.size(); ++kind) {
    tiles_[kind].at = end();
    append_words<QueryTile>(words_, tile_lists_[kind]);
  }
  for (BatchRow& row : rows_) {
    row.pages_at += end();
    row.window_pages_at += end();
  }
  std::ranges::copy(std::as_bytes(std::span(rows_)),
                    std::as_writable_bytes(std::span(words_)).begin());
  append_words<PageId>(words_, batch.page_table);
}

}  // namespace octavo::gpu
