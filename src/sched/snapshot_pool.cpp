#include "sched/snapshot_pool.h"

#include <algorithm>
#include <tuple>

namespace octavo {

int SnapshotPool::find(PrefixId prefix) const {
  const auto found = std::ranges::find(entries_, prefix, &Entry::prefix);
  return found == entries_.end() ? -1 : static_cast<int>(found - entries_.begin());
}

SlotId SnapshotPool::use(PrefixId prefix) {
  const int index = find(prefix);
  OCTAVO_CHECK(index >= 0);
  entries_[index] = {.prefix = prefix, .kind = Kind::kLasting, .last_step = step_};
  return static_cast<SlotId>(first_slot_ + index);
}

std::optional<SlotId> SnapshotPool::take(Kind kind) {
  const bool progress_is_full =
      2 * std::ranges::count(entries_, Kind::kProgress, &Entry::kind) >= std::ssize(entries_);
  const auto is_safe = [&](const Entry& entry) {
    const bool is_free = entry.last_step == 0;
    return entry.last_step == step_ ||
           (progress_is_full && !is_free && entry.kind != Kind::kProgress);
  };
  const auto victim = std::ranges::min_element(entries_, {}, [&](const Entry& entry) {
    return std::tuple(entry.last_step == step_, is_safe(entry), entry.last_step);
  });
  if (victim == entries_.end() || victim->last_step == step_) return std::nullopt;
  if (kind == Kind::kProgress && is_safe(*victim)) return std::nullopt;
  *victim = {.kind = kind, .last_step = step_};
  return static_cast<SlotId>(first_slot_ + (victim - entries_.begin()));
}

void SnapshotPool::publish(SlotId slot, PrefixId prefix) {
  Entry& own = entries_[static_cast<int>(slot) - first_slot_];
  if (has(prefix)) {
    // Two sequences came this way, so more may.
    use(prefix);
    own = {};
  } else {
    own.prefix = prefix;
  }
}

void SnapshotPool::drop_progress(PrefixId prefix) {
  const int index = find(prefix);
  if (index >= 0 && entries_[index].kind == Kind::kProgress) entries_[index] = {};
}

}  // namespace octavo
