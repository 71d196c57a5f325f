#include "sched/window_pool.h"

#include <utility>

#include "sched/scheduler.h"

namespace octavo {

void WindowPool::promise(Sequence& sequence, int pages) {
  unpromised_ += std::exchange(sequence.window.promised, promise_for(pages)) - promise_for(pages);
  OCTAVO_CHECK(unpromised_ >= 0);
}

void WindowPool::publish(Sequence& sequence, int index, const PagePool& others) {
  PageId& page = sequence.window.pages[index];
  page = pages_.publish(page, others.prefix_through(sequence.pages[index]),
                        sequence.page_tokens(index));
}

void WindowPool::share(Sequence& sequence, const PagePool& others) {
  WindowHold& hold = sequence.window;
  const auto count = static_cast<int>(sequence.pages.size());
  hold.first = first_page_after(count);
  hold.pages.resize(count);
  for (int index = hold.first; index < count; ++index) {
    hold.pages[index] =
        *pages_.find(others.prefix_through(sequence.pages[index]), sequence.page_tokens(index));
    pages_.share(hold.pages[index]);
  }
}

void WindowPool::extend(Sequence& sequence, int tokens) {
  promise(sequence, static_cast<int>(sequence.pages.size()));
  std::vector<PageId>& pages = sequence.window.pages;
  while (std::ssize(pages) * kPageTokens < tokens) pages.push_back(pages_.take());
}

void WindowPool::move_on(Sequence& sequence, int tokens_before, const PagePool& others) {
  WindowHold& hold = sequence.window;
  const int full_pages = sequence.computed_tokens / kPageTokens;
  for (int index = tokens_before / kPageTokens; index < full_pages; ++index) {
    const auto needs_it = [&](int fork) {
      return index < fork / kPageTokens && index >= first_page_after(fork / kPageTokens);
    };
    if (std::ranges::any_of(sequence.likely_forks, needs_it)) publish(sequence, index, others);
  }
  while (hold.first < first_page_after(full_pages)) pages_.release(hold.pages[hold.first++]);
  for (; hold.pages.size() > sequence.pages.size(); hold.pages.pop_back())
    pages_.release(hold.pages.back());
  promise(sequence, static_cast<int>(sequence.pages.size()));
}

void WindowPool::release(Sequence& sequence, const PagePool& others) {
  WindowHold& hold = sequence.window;
  for (int index = hold.first; index < std::ssize(hold.pages); ++index) {
    if (index < sequence.computed_tokens / kPageTokens) publish(sequence, index, others);
    pages_.release(hold.pages[index]);
  }
  promise(sequence, 0);
  hold.pages.clear();
  hold.first = 0;
}

}  // namespace octavo
