#include "sched/scheduler.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <numeric>

#include "base/arithmetic.h"
#include "sched/fair_order.h"

namespace octavo {
namespace {

// A prompt takes all its pages when it is admitted. Taking them chunk by chunk would let a long
// one start, only to be preempted before it ends.
int missing_pages(const Sequence& sequence) {
  return divide_up(sequence.known_tokens(), kPageTokens) - static_cast<int>(sequence.pages.size());
}

// In each of the two caches.
struct PageCount {
  int full = 0;
  int windowed = 0;

  bool fits_in(PageCount free) const { return full <= free.full && windowed <= free.windowed; }
  void operator+=(PageCount more) { *this = {full + more.full, windowed + more.windowed}; }
  void operator-=(PageCount less) { *this += {-less.full, -less.windowed}; }
};

PageCount available_in(const CacheState& cache) {
  return {cache.pages.available_count(), cache.windows ? cache.windows->unpromised() : 0};
}

// For the sequence to have this many more pages.
PageCount cost_of_pages(const Sequence& sequence, int more, const CacheState& cache) {
  if (!cache.windows) return {more};
  const int promise = cache.windows->promise_for(static_cast<int>(sequence.pages.size()) + more);
  return {more, promise - sequence.window.promised};
}

PrefixId first_prefix(const Sequence& sequence) {
  return empty_prefix(sequence.cache_salt ^ (sequence.is_long ? uint64_t{1} << 62 : 0));
}

// The published pages that match a waiting sequence. Its last token is always computed, for its
// logits.
template <class Visit>
void for_each_match(const Sequence& sequence, const PagePool& pool, int most_pages,
                    const Visit& visit) {
  if (sequence.slot || !sequence.may_reuse_pages) return;
  PrefixId prefix = first_prefix(sequence);
  for (int index = 0; index < std::min(most_pages, (sequence.known_tokens() - 1) / kPageTokens);
       ++index) {
    const std::optional<PageId> page = pool.find(prefix, sequence.page_tokens(index));
    if (!page) return;
    visit(*page);
    prefix = pool.prefix_through(*page);
  }
}

struct Hit {
  int matching_pages = 0;
  // Those that the sequence can start after.
  int pages = 0;
};

Hit find_hit(const Sequence& sequence, const CacheState& cache) {
  Hit hit;
  // From this page on, the windowed cache has every one.
  int windows_from = 0;
  for_each_match(sequence, cache.pages, INT_MAX, [&](PageId page) {
    const PrefixId prefix = cache.pages.prefix_through(page);
    const int index = hit.matching_pages++;
    if (cache.windows) {
      if (!cache.windows->has(prefix, sequence.page_tokens(index))) windows_from = index + 1;
      if (cache.windows->first_page_after(index + 1) < windows_from) return;
    }
    if (!cache.snapshots || cache.snapshots->has(prefix)) hit.pages = hit.matching_pages;
  });
  return hit;
}

struct Demand {
  PageCount pages;
  int tokens;
};

Demand demand_of(const Sequence& sequence, const CacheState& cache) {
  const PagePool& pool = cache.pages;
  Demand demand = {cost_of_pages(sequence, missing_pages(sequence), cache),
                   sequence.known_tokens() - sequence.computed_tokens};
  for_each_match(sequence, pool, find_hit(sequence, cache).pages, [&](PageId page) {
    demand.tokens -= kPageTokens;
    // Holding an idle page makes one fewer available, as taking a new one does.
    if (pool.holders(page) > 0) --demand.pages.full;
  });
  return demand;
}

// Every later sequence is preempted already. All holders of a page have it at the same index.
PageCount pages_freed_by_preempting(const Queue& queue, int victim, const PagePool& pool) {
  const std::vector<PageId>& pages = queue[victim].pages;
  int freed = 0;
  for (size_t i = 0; i < pages.size(); ++i) {
    const auto holds = [&](const Sequence& older) {
      return i < older.pages.size() && older.pages[i] == pages[i];
    };
    if (pool.holders(pages[i]) == 1 || std::none_of(queue.begin(), queue.begin() + victim, holds)) {
      ++freed;
    }
  }
  return {freed, queue[victim].window.promised};
}

void release(Sequence& sequence, CacheState& cache) {
  if (cache.windows) cache.windows->release(sequence, cache.pages);
  // In reverse, so that a prefix is evicted from its end, and free pages return in order.
  for (; !sequence.pages.empty(); sequence.pages.pop_back()) {
    cache.pages.release(sequence.pages.back());
  }
  if (sequence.slot) cache.slots.give_back(*sequence.slot);
  sequence.slot.reset();
  sequence.computed_tokens = 0;
  sequence.accepted_drafts = 0;
  sequence.was_preempted = true;
}

void admit(Sequence& sequence, CacheState& cache) {
  const Hit hit = find_hit(sequence, cache);
  for_each_match(sequence, cache.pages, hit.pages, [&](PageId page) {
    cache.pages.share(page);
    sequence.pages.push_back(page);
    sequence.computed_tokens += kPageTokens;
  });
  sequence.reused_tokens = sequence.computed_tokens;
  sequence.slot = cache.slots.take();
  if (cache.windows) cache.windows->share(sequence, cache.pages);
  if (cache.snapshots && hit.pages > 0) {
    sequence.restored_from =
        cache.snapshots->use(cache.pages.prefix_through(sequence.pages.back()));
  }
  // This sequence parts from an earlier one where no snapshot or window is, and the next may too.
  if (hit.matching_pages > hit.pages)
    sequence.likely_forks.push_back(hit.matching_pages * kPageTokens);
}

// At each likely fork that the step reaches, and at the last page that it fills.
void take_snapshots(Sequence& sequence, int token_count, SnapshotPool& pool) {
  const int last_page = (sequence.computed_tokens + token_count) / kPageTokens;
  for (int pages = sequence.computed_tokens / kPageTokens + 1; pages <= last_page; ++pages) {
    const bool at_fork = std::ranges::any_of(sequence.likely_forks,
                                             [&](int fork) { return fork / kPageTokens == pages; });
    if (!at_fork && pages < last_page) continue;
    const auto kind = at_fork ? SnapshotPool::Kind::kLasting : SnapshotPool::Kind::kProgress;
    if (const auto slot = pool.take(kind))
      sequence.snapshots.push_back({pages * kPageTokens, *slot});
  }
}

void publish_snapshots(Sequence& sequence, CacheState& cache) {
  for (const auto [tokens, slot] : sequence.snapshots) {
    if (sequence.progress) cache.snapshots->drop_progress(*sequence.progress);
    sequence.progress = cache.pages.prefix_through(sequence.pages[tokens / kPageTokens - 1]);
    cache.snapshots->publish(slot, *sequence.progress);
  }
  sequence.snapshots.clear();
  sequence.restored_from.reset();
}

int count_running(const CacheState& cache) {
  return cache.slots.capacity() - cache.slots.free_count();
}

// How long a step with prompts may take, beside that of the sequences that decode.
double longest_seconds(const StepCosts& costs, StepWork decoding, int max_tokens) {
  // A prompt by itself delays only a request that has just come.
  const double times_usual = decoding.rows > 0 ? 14 : 40;
  constexpr double kUnnoticedSeconds = 0.05;
  // Every step reads the weights again, which in a shorter one would slow the prompt by a tenth.
  constexpr double kTimesReading = 2;
  if (decoding.rows == 0) decoding.add(0, 1, 1);
  return std::max({kUnnoticedSeconds, times_usual * costs.seconds(decoding),
                   kTimesReading * costs.reading_seconds(max_tokens)});
}

// One step's slots, pages, tokens and time, as they are handed out.
class Planner {
 public:
  Planner(const Queue& queue, const CacheState& cache, StepLimits limits, std::span<int> storage)
      : queue_(queue),
        cache_(cache),
        limits_(limits),
        running_(count_running(cache)),
        kept_(running_),
        free_slots_(cache.slots.free_count()),
        free_pages_(available_in(cache)),
        free_tokens_(limits.max_tokens),
        counts_(storage.first(std::min<size_t>(queue.size(), running_ + cache.slots.capacity()))) {
    std::ranges::fill(counts_, 0);
  }

  StepPlan plan() {
    keep_running();
    if (limits_.costs != nullptr) {
      most_seconds_ = longest_seconds(*limits_.costs, work_, limits_.max_tokens);
    }
    const bool admits = kept_ == running_;
    if (!prompts_end_now()) let_short_prompts_pass(admits);
    for (int i = 0; i < kept_; ++i) read_on(i, most_seconds_);
    if (admits) admit_in_order();
    while (!counts_.empty() && counts_.back() == 0) counts_ = counts_.first(counts_.size() - 1);
    return {.token_counts = counts_, .first_preempted = kept_, .preempted_count = running_ - kept_};
  }

 private:
  // One token each, so that decoding goes on before a prompt takes the rest.
  void keep_running() {
    for (int i = 0; i < kept_ && free_tokens_ > 0; ++i) {
      if (queue_[i].standing.rests) continue;
      const PageCount pages = cost_of_pages(queue_[i], missing_pages(queue_[i]), cache_);
      while (!pages.fits_in(free_pages_) && i < kept_) {
        free_pages_ += pages_freed_by_preempting(queue_, --kept_, cache_.pages);
      }
      if (i >= kept_) return;
      counts_[i] = 1;
      --free_tokens_;
      free_pages_ -= pages;
      if (unread_tokens(i) == 0) work_.add(queue_[i].computed_tokens, 1, 1);
    }
  }

  int unread_tokens(int index) const {
    if (counts_[index] == 0) return 0;
    return queue_[index].known_tokens() - queue_[index].computed_tokens - counts_[index];
  }

  double seconds_of(const StepWork& work) const {
    return limits_.costs != nullptr ? limits_.costs->seconds(work) : 0;
  }

  bool prompts_end_now() const {
    StepWork work = work_;
    for (int i = 0; i < kept_ && work.rows - work_.rows <= free_tokens_; ++i) {
      if (unread_tokens(i) > 0) work.add(queue_[i].computed_tokens, unread_tokens(i), 0);
    }
    return work.rows - work_.rows <= free_tokens_ && seconds_of(work) <= most_seconds_;
  }

  // They get half of the step, since a long prompt could keep them waiting for minutes. Longer ones
  // wait their turn: side by side all would end late, and none could use what another leaves in the
  // prefix cache.
  void let_short_prompts_pass(bool admits) {
    const double seconds = std::midpoint(seconds_of(work_), most_seconds_);
    int tokens = free_tokens_ / 2;
    int longest_ahead = 0;
    for (int i = 0; i < kept_; ++i) {
      const int unread = unread_tokens(i);
      if (unread <= tokens && unread < longest_ahead) tokens -= read_on(i, seconds);
      longest_ahead = std::max(longest_ahead, unread);
    }
    for (int i = running_; admits && i < std::ssize(counts_) && free_slots_ > 0; ++i) {
      // One that made way for a long prompt must not take its place back.
      if (queue_[i].standing.rests || queue_[i].was_preempted) continue;
      const Demand demand = demand_of(queue_[i], cache_);
      if (demand.tokens <= tokens && demand.pages.fits_in(free_pages_))
        tokens -= admit(i, demand, seconds);
    }
  }

  void admit_in_order() {
    for (int i = running_; i < std::ssize(counts_) && free_slots_ > 0; ++i) {
      if (queue_[i].standing.rests || counts_[i] > 0) continue;
      const Demand demand = demand_of(queue_[i], cache_);
      if (!demand.pages.fits_in(free_pages_) || admit(i, demand, most_seconds_) == 0) return;
    }
  }

  // These three return how many tokens the sequence gets, such that the step takes `seconds` at
  // most.
  int admit(int index, Demand demand, double seconds) {
    const int tokens = give(index, demand.tokens, seconds);
    if (tokens == 0) return 0;
    --free_slots_;
    free_pages_ -= demand.pages;
    return tokens;
  }

  int read_on(int index, double seconds) { return give(index, unread_tokens(index), seconds); }

  int give(int index, int unread, double seconds) {
    const int position = queue_[index].known_tokens() - unread;
    const auto with = [&](int tokens) {
      StepWork work = work_;
      work.add(position, tokens, tokens == unread ? 1 : 0);
      return work;
    };
    int tokens = 0;
    for (int more = std::bit_floor<unsigned>(std::min(unread, free_tokens_)); more > 0; more /= 2) {
      // A step must do something, however long it takes.
      const bool is_least = work_.rows + tokens + more == 1;
      if (tokens + more > std::min(unread, free_tokens_)) continue;
      if (is_least || seconds_of(with(tokens + more)) <= seconds) tokens += more;
    }
    if (tokens > 0) work_ = with(tokens);
    counts_[index] += tokens;
    free_tokens_ -= tokens;
    return tokens;
  }

  const Queue& queue_;
  const CacheState& cache_;
  const StepLimits limits_;
  const int running_;
  // The running sequences that are not preempted.
  int kept_;
  int free_slots_;
  PageCount free_pages_;
  int free_tokens_;
  StepWork work_;
  double most_seconds_ = 0;
  std::span<int> counts_;
};

}  // namespace

std::array<TokenId, kPageTokens> Sequence::page_tokens(int index) const {
  const int start = index * kPageTokens;
  std::array<TokenId, kPageTokens> ids{};
  std::copy_n(tokens->begin() + start, kPageTokens, ids.begin());
  for (const auto& [first, count, digest] : marks) {
    for (int at = std::max(first, start); at < std::min(first + count, start + kPageTokens); ++at)
      ids[at - start] = digest[(at - first) % digest.size()];
  }
  return ids;
}

int share_out(Queue& queue, CacheState& cache) {
  for (Sequence& sequence : queue) {
    if (sequence.is_long || sequence.known_tokens() <= cache.long_after) continue;
    if (sequence.slot) release(sequence, cache);
    sequence.is_long = true;
  }
  order_fairly(queue);
  const int running = count_running(cache);
  const int end = std::min<int>(std::ssize(queue), running + cache.slots.capacity());
  const auto last_running = queue.rend() - running;
  int wanted_slots = 0;
  PageCount wanted_pages;
  for (int i = running; i < end; ++i) {
    const auto yields = [&](const Sequence& other) {
      return other.slot && has_better_claim(queue[i], other);
    };
    auto victim = std::find_if(last_running, queue.rend(), yields);
    if (victim == queue.rend()) continue;
    ++wanted_slots;
    wanted_pages += demand_of(queue[i], cache).pages;
    while (victim != queue.rend() && (wanted_slots > cache.slots.free_count() ||
                                      !wanted_pages.fits_in(available_in(cache)))) {
      release(*victim, cache);
      victim = std::find_if(victim, queue.rend(), yields);
    }
  }
  const int preempted = running - count_running(cache);
  if (preempted > 0) order_fairly(queue);
  return preempted;
}

StepPlan plan_step(const Queue& queue, const CacheState& cache, StepLimits limits,
                   std::span<int> storage) {
  return Planner(queue, cache, limits, storage).plan();
}

void start_step(const StepPlan& plan, Queue& queue, CacheState& cache) {
  for (int i = 0; i < plan.preempted_count; ++i) release(queue[plan.first_preempted + i], cache);
  if (cache.snapshots) cache.snapshots->start_step();
  // Every hit is held before any page or snapshot is taken, which could evict it.
  for (size_t i = 0; i < plan.token_counts.size(); ++i) {
    if (plan.token_counts[i] > 0 && !queue[i].slot) admit(queue[i], cache);
  }
  for (size_t i = 0; i < plan.token_counts.size(); ++i) {
    if (plan.token_counts[i] == 0) continue;
    while (missing_pages(queue[i]) > 0) queue[i].pages.push_back(cache.pages.take());
    if (cache.windows)
      cache.windows->extend(queue[i], queue[i].computed_tokens + plan.token_counts[i]);
    if (cache.snapshots) take_snapshots(queue[i], plan.token_counts[i], *cache.snapshots);
  }
}

int make_room_for_drafts(Sequence& sequence, int wanted, CacheState& cache) {
  static_assert(kMaxDrafts < kPageTokens);
  const int first = sequence.known_tokens();
  // State takes a draft in only a step later, too late for the snapshot at the end of a page.
  if (cache.snapshots) wanted = std::min(wanted, kPageTokens - 1 - first % kPageTokens);
  if (!sequence.is_long) wanted = std::min(wanted, cache.long_after - first);
  const int room = static_cast<int>(sequence.pages.size()) * kPageTokens - first;
  if (wanted <= room || !cost_of_pages(sequence, 1, cache).fits_in(available_in(cache))) {
    return std::min(wanted, room);
  }
  sequence.pages.push_back(cache.pages.take());
  if (cache.windows) cache.windows->extend(sequence, first + wanted);
  return wanted;
}

void finish_step(const StepPlan& plan, Queue& queue, CacheState& cache) {
  for (size_t i = 0; i < plan.token_counts.size(); ++i) {
    if (plan.token_counts[i] == 0) continue;
    Sequence& sequence = queue[i];
    int index = sequence.computed_tokens / kPageTokens;
    sequence.computed_tokens += plan.token_counts[i];
    for (; index < sequence.computed_tokens / kPageTokens; ++index) {
      const PrefixId before = index == 0 ? first_prefix(sequence)
                                         : cache.pages.prefix_through(sequence.pages[index - 1]);
      PageId& page = sequence.pages[index];
      page = cache.pages.publish(page, before, sequence.page_tokens(index));
    }
    publish_snapshots(sequence, cache);
    for (; missing_pages(sequence) < 0; sequence.pages.pop_back()) {
      cache.pages.release(sequence.pages.back());
    }
    if (cache.windows)
      cache.windows->move_on(sequence, sequence.computed_tokens - plan.token_counts[i],
                             cache.pages);
  }
}

void remove_sequence(SequenceId id, Queue& queue, CacheState& cache, Pages pages) {
  const auto sequence = std::ranges::find(queue, id, &Sequence::id);
  OCTAVO_CHECK(sequence != queue.end());
  if (pages == Pages::kForget) {
    for (size_t i = sequence->reused_tokens / kPageTokens; i < sequence->pages.size(); ++i) {
      cache.pages.unpublish(sequence->pages[i]);
    }
  }
  release(*sequence, cache);
  queue.erase(sequence);
}

}  // namespace octavo
