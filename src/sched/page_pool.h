#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "sched/free_list.h"

namespace octavo {

// Stands for a whole run of pages from the start of a sequence. An id is never used again.
enum class PrefixId : uint64_t {};

// The prefix of no tokens. Sequences with different salts share no pages.
constexpr PrefixId empty_prefix(uint64_t salt) {
  return static_cast<PrefixId>(salt | uint64_t{1} << 63);
}

// The KV pages, and the prefix cache over them.
//
// A page is held by one or more sequences, idle or free. A full page can be published under its
// tokens and the prefix before them. Keys are compared whole, so a hit is never a collision. A
// published page that nobody holds is idle, until it is the least recently used and is taken.
class PagePool {
 public:
  using PageTokens = std::span<const TokenId, kPageTokens>;

  // Beyond `max_idle`, idle pages are taken before free ones, which may never have been touched.
  // With 0, nothing is published.
  PagePool(int capacity, int max_idle);

  int capacity() const { return free_.capacity(); }
  int idle_count() const { return static_cast<int>(idle_.size()); }
  int available_count() const { return free_.free_count() + idle_count(); }
  int holders(PageId page) const { return entry(page).holders; }

  std::optional<PageId> find(PrefixId before, PageTokens tokens) const;
  // Of a published page: the prefix that ends with it.
  PrefixId prefix_through(PageId page) const { return entry(page).prefix; }

  PageId take();
  void share(PageId page);
  void release(PageId page);

  // If an equal page is published already, the caller's hold moves to that one, which has the same
  // bits. Returns the page that the caller now holds.
  PageId publish(PageId page, PrefixId before, PageTokens tokens);
  // For a page that is held.
  void unpublish(PageId page);

 private:
  struct Key {
    PrefixId before;
    std::array<TokenId, kPageTokens> tokens;

    Key(PrefixId prefix, PageTokens page_tokens);
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };
  struct Entry {
    int holders = 0;
    PrefixId prefix{};
    // Into the index, while the page is published.
    const Key* key = nullptr;
    std::list<PageId>::iterator idle_place;
  };

  Entry& entry(PageId page) { return entries_[static_cast<size_t>(page)]; }
  const Entry& entry(PageId page) const { return entries_[static_cast<size_t>(page)]; }

  int max_idle_;
  FreeList<PageId> free_;
  std::vector<Entry> entries_;
  std::unordered_map<Key, PageId, KeyHash> index_;
  // Least recently used first.
  std::list<PageId> idle_;
  uint64_t prefix_count_ = 0;
};

}  // namespace octavo
