#include "engine/rank_group.h"

#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "engine/failure.h"
#include "engine/gpu.h"

namespace octavo {
namespace {

// Empty if there is none.
std::string failure_of(const std::function<void()>& work) {
  try {
    work();
    return "";
  } catch (const std::exception& error) {
    return message_of(error);
  }
}

// A rank without a GPU limits no other. If it should have one, its plan says what is wrong.
Place place_of_gpu(const EngineOptions& options, int rank_on_machine) {
  Place place = own_place();
  place.available_bytes = std::numeric_limits<uint64_t>::max();
  failure_of([&] {
    const Processor processor(options, rank_on_machine);
    if (processor.gpu() == nullptr) return;
    place.machine_id += processor.gpu()->report().index;
    place.available_bytes = processor.gpu()->free_bytes();
  });
  return place;
}

}  // namespace

RankGroup::RankGroup(std::unique_ptr<Transport> transport, Alarm& alarm,
                     const EngineOptions& options)
    : ranks_(std::move(transport)),
      alarm_(alarm),
      share_(share_of(ranks_.all_gather(own_place()), ranks_.rank())),
      gpu_share_(share_of(ranks_.all_gather(place_of_gpu(options, share_.rank_on_machine)),
                          ranks_.rank())) {}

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
