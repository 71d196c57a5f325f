// How ranks divide the cores and memory of the machines that they are on.
#pragma once

#include <cstdint>
#include <span>

namespace octavo {

// Where a rank runs. Equal ids mean the same machine, and the same set of its cores.
struct Place {
  uint64_t machine_id = 0;
  uint64_t core_set_id = 0;
  uint64_t available_bytes = 0;
  int64_t cores = 0;
};

struct MachineShare {
  // The least that any rank has, so that all plan caches of one size.
  uint64_t available_bytes = 0;
  int threads = 0;
  // How many lower ranks are on the same machine.
  int rank_on_machine = 0;
};

Place own_place();

// `places` are by rank.
MachineShare share_of(std::span<const Place> places, int rank);

}  // namespace octavo
