#include "sched/page_pool.h"

#include <algorithm>
#include <utility>

#include "base/random.h"

namespace octavo {

PagePool::Key::Key(PrefixId prefix, PageTokens page_tokens) : before(prefix), tokens() {
  std::ranges::copy(page_tokens, tokens.begin());
}

size_t PagePool::KeyHash::operator()(const Key& key) const {
  auto hash = static_cast<uint64_t>(key.before);
  for (const TokenId token : key.tokens) hash = mix_bits(hash) + token;
  return mix_bits(hash);
}

PagePool::PagePool(int capacity, int max_idle)
    : max_idle_(max_idle), free_(capacity), entries_(capacity) {}

std::optional<PageId> PagePool::find(PrefixId before, PageTokens tokens) const {
  const auto found = index_.find(Key(before, tokens));
  return found == index_.end() ? std::nullopt : std::optional(found->second);
}

PageId PagePool::take() {
  if (free_.free_count() > 0 && idle_count() <= max_idle_) {
    const PageId page = free_.take();
    entry(page).holders = 1;
    return page;
  }
  OCTAVO_CHECK(!idle_.empty());
  const PageId page = idle_.front();
  share(page);
  unpublish(page);
  return page;
}

void PagePool::share(PageId page) {
  if (entry(page).holders++ == 0) idle_.erase(entry(page).idle_place);
}

void PagePool::release(PageId page) {
  Entry& own = entry(page);
  if (--own.holders > 0) return;
  if (own.key == nullptr) return free_.give_back(page);
  own.idle_place = idle_.insert(idle_.end(), page);
}

PageId PagePool::publish(PageId page, PrefixId before, PageTokens tokens) {
  if (max_idle_ == 0) return page;
  const auto [place, is_new] = index_.try_emplace(Key(before, tokens), page);
  if (is_new) {
    entry(page).key = &place->first;
    entry(page).prefix = static_cast<PrefixId>(++prefix_count_);
  } else {
    share(place->second);
    release(page);
  }
  return place->second;
}

void PagePool::unpublish(PageId page) {
  if (const Key* key = std::exchange(entry(page).key, nullptr)) index_.erase(index_.find(*key));
}

}  // namespace octavo
