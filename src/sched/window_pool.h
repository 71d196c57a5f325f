#pragma once

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "sched/page_pool.h"

namespace octavo {

struct Sequence;

// A sequence's part of the windowed cache.
struct WindowHold {
  // They have the indices of its other pages, and those before `first` are gone.
  std::vector<PageId> pages;
  int first = 0;
  int promised = 0;
};

// The pages of the layers that see only a window. A sequence gives them back as its window moves.
//
// Each running sequence is promised what it holds between steps. Spare pages cover what the chunks
// of one step need beyond that, so taking a page never fails.
//
// A prefix is of use only if the window before its end is still there. Those windows are published
// that end where a later sequence is likely to part from this one, and its last.
class WindowPool {
 public:
  WindowPool(int window, PagePool pages, int spare_pages)
      : window_(window), pages_(std::move(pages)), unpromised_(pages_.capacity() - spare_pages) {}

  // The most that one sequence is promised.
  static int most_promised(int window) { return divide_up(window - 1, kPageTokens) + 2; }
  static int spare_pages(int max_step_tokens) { return max_step_tokens / kPageTokens; }

  const PagePool& pages() const { return pages_; }
  int unpromised() const { return unpromised_; }
  // To a sequence that has this many of the other pages.
  int promise_for(int pages) const { return std::min(pages, most_promised(window_)); }
  // The first page that is needed to go on after this many.
  int first_page_after(int pages) const {
    return std::max(pages * kPageTokens + 1 - window_, 0) / kPageTokens;
  }
  // Whether it has the twin of a published page, which ends with that prefix.
  bool has(PrefixId prefix, PagePool::PageTokens tokens) const {
    return pages_.find(prefix, tokens).has_value();
  }

  // Each of these follows the same change to the sequence's pages in `others`.

  // For one that starts after a hit.
  void share(Sequence& sequence, const PagePool& others);
  // Takes pages for its first `tokens`.
  void extend(Sequence& sequence, int tokens);
  // After a step, which began with this many tokens computed.
  void move_on(Sequence& sequence, int tokens_before, const PagePool& others);
  // This one comes before `others` get theirs back.
  void release(Sequence& sequence, const PagePool& others);

 private:
  void promise(Sequence& sequence, int pages);
  void publish(Sequence& sequence, int index, const PagePool& others);

  int window_;
  PagePool pages_;
  int unpromised_;
};

}  // namespace octavo
