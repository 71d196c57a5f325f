#include "comm/machine_share.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <string>
#include <string_view>

#include "base/machine.h"

namespace octavo {
namespace {

// Containers have names of their own, but share their kernel's id along with its memory.
std::string machine_name() {
  std::string boot_id;
  if (std::ifstream("/proc/sys/kernel/random/boot_id") >> boot_id) return boot_id;
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  return host.data();
}

}  // namespace

Place own_place() {
  cpu_set_t mask{};
  ::sched_getaffinity(0, sizeof mask, &mask);
  const std::hash<std::string_view> hash;
  return {.machine_id = hash(machine_name()),
          .core_set_id = hash({reinterpret_cast<const char*>(&mask), sizeof mask}),
          .available_bytes = available_memory_bytes(),
          .cores = usable_cores()};
}

MachineShare share_of(std::span<const Place> places, int rank) {
  uint64_t least_bytes = std::numeric_limits<uint64_t>::max();
  for (const Place& place : places) {
    const uint64_t neighbours = std::ranges::count(places, place.machine_id, &Place::machine_id);
    least_bytes = std::min(least_bytes, place.available_bytes / neighbours);
  }
  const Place& own = places[rank];
  const int64_t rivals = std::ranges::count_if(places, [&](const Place& place) {
    return place.machine_id == own.machine_id && place.core_set_id == own.core_set_id;
  });
  const int64_t lower = std::ranges::count(places.first(rank), own.machine_id, &Place::machine_id);
  return {.available_bytes = least_bytes,
          .threads = static_cast<int>(std::max<int64_t>(own.cores / rivals, 1)),
          .rank_on_machine = static_cast<int>(lower)};
}

}  // namespace octavo
