// Fair shares, with chunked prefill and a prefix cache. It knows no tensor, thread or clock.
//
// A step is share_out, which orders the queue; plan_step, which only decides; start_step, which
// hands out pages; the forward pass; and finish_step.
#pragma once

#include <array>
#include <climits>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "base/tenant_id.h"
#include "sched/page_pool.h"
#include "sched/snapshot_pool.h"
#include "sched/step_costs.h"
#include "sched/window_pool.h"

namespace octavo {

enum class SequenceId : uint64_t {};

// A running sequence holds one page for every kPageTokens tokens, and one slot of recurrent state:
// so the slots also bound how many run at once.
struct CacheState {
  PagePool pages;
  FreeList<SlotId> slots;
  // Set if the model has recurrent state and prefixes are cached.
  std::optional<SnapshotPool> snapshots;
  // Set if some layers see only a window.
  std::optional<WindowPool> windows;
  // With LongRoPE, a sequence that grows beyond this is computed again from its start, and shares
  // no pages with shorter ones.
  int long_after = INT_MAX;
};

// A slot that is to get the state after this many tokens.
struct Snapshot {
  int tokens;
  SlotId slot;
};

// Where a sequence stands among the others, as fair_order.h sets it before each step.
struct Standing {
  // How many of its tenant's sequences come before it, and how many of its group's.
  int in_tenant = 0;
  int in_group = 0;
  // It computes nothing in this step.
  bool rests = false;
};

// Tokens whose ids do not say what they are, as those of an image.
struct ContentMark {
  int first = 0;
  int count = 0;
  // The prefix cache knows them by these, in turn. No token has such an id.
  std::array<TokenId, 8> digest{};
};

struct Sequence {
  SequenceId id{};
  TenantId tenant = TenantId::kSole;
  // The first of the sequences that were asked for together, such as the choices of one request.
  SequenceId group = id;
  // The prompt and what has been generated, which must fit the whole cache. Their owner adds one
  // after each step that computes the last of them.
  const std::vector<TokenId>* tokens = nullptr;
  uint64_t cache_salt = 0;
  std::vector<ContentMark> marks;
  // False if every position's logits are wanted.
  bool may_reuse_pages = true;
  // Lengths at which other sequences are likely to part from this one, such as the ends of
  // messages. Each keeps a snapshot and a window, at the last end of a page that is not after it.
  std::vector<int> likely_forks;

  Standing standing;
  bool was_preempted = false;
  // Those whose keys and values are in the cache.
  int computed_tokens = 0;
  // Those of them that the prefix cache supplied.
  int reused_tokens = 0;
  std::vector<PageId> pages;
  WindowHold window;
  bool is_long = false;
  // Set while the sequence runs.
  std::optional<SlotId> slot;
  // For the current step: the snapshot that it starts from, and those that it takes.
  std::optional<SlotId> restored_from;
  std::vector<Snapshot> snapshots;
  // Where its last snapshot is.
  std::optional<PrefixId> progress;
  // Drafts of its last step that were right. Its owner sets this.
  int accepted_drafts = 0;

  int known_tokens() const { return static_cast<int>(tokens->size()); }
  std::array<TokenId, kPageTokens> page_tokens(int index) const;
};

// New sequences join at the end. After share_out the running ones come first; the first of the
// others is admitted first, and the last running one is preempted first.
using Queue = std::deque<Sequence>;

struct StepLimits {
  int max_tokens = 0;
  // If set, prompts get only as many tokens as keep the step short.
  const StepCosts* costs = nullptr;
};

struct StepPlan {
  // Entry i is how many tokens sequence i of the queue computes, which can be none.
  std::span<const int> token_counts;
  // The running sequences at these places lose their pages, and later compute them again.
  int first_preempted = 0;
  int preempted_count = 0;
};

// Puts the queue in fair order. If a waiting sequence lacks a slot or pages, those who have more
// than their share give theirs up. Gives the number of sequences that did.
int share_out(Queue& queue, CacheState& cache);

// Equal queue, cache and limits give an equal plan. It is a view of `storage`, which needs two
// entries for each state slot: it looks at as many waiting sequences as can run.
[[nodiscard]] StepPlan plan_step(const Queue& queue, const CacheState& cache, StepLimits limits,
                                 std::span<int> storage);

void start_step(const StepPlan& plan, Queue& queue, CacheState& cache);

// After start_step, for a sequence that computes only its last token: takes pages for up to
// `wanted` more, as far as that harms no other sequence, and returns for how many. The plan's count
// must grow by those that turn out right.
int make_room_for_drafts(Sequence& sequence, int wanted, CacheState& cache);

// Publishes the pages and snapshots that the step filled.
void finish_step(const StepPlan& plan, Queue& queue, CacheState& cache);

enum class Pages { kKeep, kForget };

// For a sequence that ended or was cancelled. Not between start_step and finish_step. kForget
// takes the pages that it computed out of the prefix cache.
void remove_sequence(SequenceId id, Queue& queue, CacheState& cache, Pages pages = Pages::kKeep);

}  // namespace octavo
