#include "engine/rank_group.h"

#include <new>
#include <string>
#include <utility>
#include <vector>

namespace octavo {
namespace {

// Empty if there is none.
std::string failure_of(const std::function<void()>& work) {
  try {
    work();
    return "";
  } catch (const std::bad_alloc&) {
    return "Out of memory. `octavo inspect` says how much each rank needs.";
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

RankGroup::RankGroup(std::unique_ptr<Transport> transport, Alarm& alarm)
    : ranks_(std::move(transport)),
      alarm_(alarm),
      share_(share_of(ranks_.all_gather(own_place()), ranks_.rank())) {}

void RankGroup::reserve(int max_tokens, int max_page_entries) {
  // At most a span and four numbers for each token, and as much again for the arrays' sizes.
  constexpr size_t kTokenBytes = sizeof(Span) + 4 * sizeof(int32_t);
  order_.bytes.reserve(kTokenBytes * (size_t{2} + max_tokens) + sizeof(PageId) * max_page_entries);
}

void RankGroup::pass_order() {
  struct {
    RankOrder::Kind kind;
    uint64_t size_bytes;
  } header = {order_.kind, order_.bytes.size()};
  ranks_.transport().wake_followers();
  ranks_.broadcast(std::as_writable_bytes(std::span(&header, 1)));
  if (ranks_.rank() > 0) {
    order_.reset(header.kind);
    order_.bytes.resize(header.size_bytes);
  }
  ranks_.broadcast(order_.bytes);
}

void RankGroup::together(const std::function<void()>& work) {
  const std::vector<std::string> failures = ranks_.all_gather(failure_of(work));
  if (!failures.front().empty()) throw InputError(failures.front());
  for (size_t rank = 1; rank < failures.size(); ++rank) {
    if (!failures[rank].empty()) throw_input_error("Rank {}: {}", rank, failures[rank]);
  }
}

void RankGroup::in_turns(const std::function<void()>& work) {
  for (const bool first : {true, false}) {
    together([&] {
      if ((share_.rank_on_machine == 0) == first) work();
    });
  }
}

}  // namespace octavo
