#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "backend/gpu/launch.h"

namespace octavo::gpu {

// Recordings of the lists of launches that have come more than once, as those of decode steps do.
// Positions and page tables are data, so one recording serves many steps and requests. It holds the
// addresses of buffers and kernels, so it must not outlast a change of either.
template <class Recording>
class ReplayCache {
 public:
  bool empty() const { return entries_.empty(); }
  // Recordings take memory on the device too. This is about a hundred steps of a dense model.
  bool is_full() const { return recorded_launches_ + entries_.size() > size_t{1} << 15; }

  void clear() {
    entries_.clear();
    recorded_launches_ = 0;
  }

  // Null if the launches should be started one by one. `record` makes a Recording of them.
  template <class Record>
  Recording* find(std::span<const Launch> launches, const Record& record) {
    // A recording of fewer saves nothing.
    constexpr size_t kFewestLaunches = 3;
    static_assert(std::has_unique_object_representations_v<Launch>);
    if (launches.size() < kFewestLaunches) return nullptr;
    const auto [found, is_new] = entries_.try_emplace(std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(launches.data()), launches.size_bytes()}));
    if (is_new) return nullptr;
    std::optional<Entry>& entry = found->second;
    if (!entry || !std::ranges::equal(entry->launches, launches)) {
      entry = Entry{{launches.begin(), launches.end()}, record()};
      recorded_launches_ += launches.size();
    }
    return &entry->recording;
  }

 private:
  struct Entry {
    std::vector<Launch> launches;
    Recording recording;
  };

  // By the hash of the list. Empty for one that has come once.
  std::unordered_map<size_t, std::optional<Entry>> entries_;
  size_t recorded_launches_ = 0;
};

}  // namespace octavo::gpu
