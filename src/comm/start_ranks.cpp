#include "comm/start_ranks.h"

#include <csignal>
#include <cstdlib>
#include <string_view>

namespace octavo {
namespace {

// The variables in which launchers give the number of their ranks.
constexpr const char* kMpichCount = "PMI_SIZE";
constexpr const char* kOpenMpiCount = "OMPI_COMM_WORLD_SIZE";

bool is_one_of_several(const char* variable) {
  const char* count = std::getenv(variable);
  return count != nullptr && std::string_view(count) != "1";
}

}  // namespace

bool launched_among_several() {
  return is_one_of_several(kMpichCount) || is_one_of_several(kOpenMpiCount);
}

std::unique_ptr<Transport> start_ranks(int count, Alarm& alarm) {
  if (is_one_of_several(kOpenMpiCount)) {
    throw_input_error(
        "This is Open MPI's mpirun, but Octavo uses MPICH. Start it with MPICH's, which is "
        "mpirun.mpich on Debian.");
  }
  auto transport = launched_among_several() ? join_launched_ranks(alarm) : fork_ranks(count, alarm);
  if (transport->rank() > 0) {
    std::signal(SIGINT, SIG_IGN);
    std::signal(SIGTERM, SIG_IGN);
  }
  return transport;
}

}  // namespace octavo
