#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token_id.h"
#include "ops/adapter_id.h"

namespace octavo {

// A page holds the keys and values of this many consecutive tokens, for every layer of its cache.
inline constexpr int kPageTokens = 32;

// The most tokens that one span may guess.
inline constexpr int kMaxDrafts = 16;

// How many of the tokens before a span a model may look at.
inline constexpr int kPrecedingTokens = 3;

enum class PageId : int32_t {};
// A place in the pool of fixed-size recurrent state, for a running sequence or a snapshot.
enum class SlotId : int32_t { kNone = -1 };

// Consecutive tokens of one sequence. Prefill and decode differ only in `token_count`.
struct Span {
  int32_t first_row;
  int32_t token_count;
  int32_t first_position;
  // Where this sequence's pages start in Batch::page_table.
  int32_t first_page_entry;
  SlotId state_slot;
  // Where the state before the first token is: `state_slot`, or a snapshot.
  SlotId source_slot;
  // The last tokens are guesses. Recurrent state cannot be cut back, so it does not take them in,
  // and only keeps their inputs.
  int32_t draft_count = 0;
  // How many drafts of this sequence's last span were right. The state takes those in first.
  int32_t accepted_drafts = 0;
  // As `first_page_entry`, for the windowed cache. Entries before the window mean nothing.
  int32_t first_window_entry = first_page_entry;
  // How long the sequence is known to be, which may be more than is computed now.
  int32_t sequence_tokens = first_position + token_count;
  // The nearest first, as far as the sequence has any.
  std::array<TokenId, kPrecedingTokens> preceding{};
  AdapterId adapter = AdapterId::kNone;

  int32_t first_entry(bool windowed) const {
    return windowed ? first_window_entry : first_page_entry;
  }
};

// From its first image on, a sequence's RoPE has three positions for a token.
struct PlacedRow {
  int32_t row;
  // Time, height and width.
  std::array<int32_t, 3> positions;
};

// The input of one step: flat, ragged and free of pointers, so that it can be sent as it is to a
// device or another rank. Each token is a row of the step's activations.
struct Batch {
  std::vector<TokenId> tokens;
  std::vector<int32_t> positions;
  std::vector<Span> spans;
  // For each span, the pages from position 0 to its last token.
  std::vector<PageId> page_table;
  // For each row, its index in `spans`.
  std::vector<int32_t> span_of_row;
  // For each row, the slot that gets a copy of the state after it, or kNone.
  std::vector<SlotId> snapshot_slots;
  std::vector<PlacedRow> placed_rows;
  // The rows that are parts of images, and what each has in place of its token's embedding.
  std::vector<int32_t> image_rows;
  std::vector<float> image_values;

  // After this, a batch within these sizes allocates nothing.
  void reserve(int max_tokens, int max_page_entries);
  void clear();
  void add_span(std::span<const TokenId> span_tokens, int first_position,
                std::span<const PageId> pages, SlotId state_slot,
                std::span<const TokenId> drafts = {});
  // The same for a part of a sequence, which some models need to know more of.
  void add_part(std::span<const TokenId> sequence, int first_position, int count,
                std::span<const PageId> pages, SlotId state_slot,
                std::span<const TokenId> drafts = {});
  // For the last span. Without this, its pages have the same numbers in both caches.
  void set_window_pages(std::span<const PageId> pages);

  // Replaces the list with the rows at position 0, in order.
  void list_first_rows(std::vector<int32_t>& list) const;
  // The same with each row's adapter, or with nothing if no row has one.
  void list_adapters(std::vector<AdapterId>& list) const;

  int rows() const { return static_cast<int>(tokens.size()); }
  const Span& span_at(int row) const { return spans[span_of_row[row]]; }
  PageId page_at(const Span& span, int position, bool windowed) const {
    return page_table[span.first_entry(windowed) + position / kPageTokens];
  }
};

}  // namespace octavo
