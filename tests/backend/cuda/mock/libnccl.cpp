// A libnccl.so.2 for the mock driver, whose ranks meet in a shared file. It is built with NCCL's
// own header, so it also checks the declarations that Octavo makes without it.
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <filesystem>

#include "backend/cuda/mock/emulator.h"

namespace {

constexpr size_t kMostValues = size_t{1} << 20;
constexpr int kMostRanks = 4;

struct Meeting {
  std::atomic<int> arrivals;
  float terms[kMostRanks][kMostValues];
};

}  // namespace

struct ncclComm {
  Meeting* meeting;
  int count;
  int rank;
  int awaited = 0;
  std::atomic<bool> aborted = false;

  // Like NCCL, it waits for a dead rank until it is aborted.
  bool meet() {
    ++meeting->arrivals;
    for (awaited += count; meeting->arrivals < awaited && !aborted;) ::usleep(100);
    return !aborted;
  }
};

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the mock has refused"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::string pattern = std::filesystem::temp_directory_path() / "octavo-nccl-XXXXXX";
  std::snprintf(id->internal, sizeof id->internal, "%s", pattern.c_str());
  const int file = ::mkstemp(id->internal);
  const bool made = ::ftruncate(file, sizeof(Meeting)) == 0;
  ::close(file);
  return made ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int count, ncclUniqueId id, int rank) {
  const int file = ::open(id.internal, O_RDWR);
  void* shared = ::mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  ::close(file);
  if (shared == MAP_FAILED || count > kMostRanks) return ncclInvalidArgument;
  *communicator = new ncclComm{static_cast<Meeting*>(shared), count, rank};
  (*communicator)->meet();
  if (rank == 0) ::unlink(id.internal);
  return ncclSuccess;
}

ncclResult_t ncclAllGather(const void* own, void* all, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t /*stream*/) {
  if (type != ncclFloat32 || count > kMostValues) return ncclInvalidArgument;
  auto& terms = communicator->meeting->terms;
  std::memcpy(terms[communicator->rank], own, sizeof(float) * count);
  if (!communicator->meet()) return ncclRemoteError;
  for (int rank = 0; rank < communicator->count; ++rank) {
    const int source = octavo::mock::has_fault("nccl") ? 0 : rank;
    std::memcpy(static_cast<float*>(all) + rank * count, terms[source], sizeof(float) * count);
  }
  return communicator->meet() ? ncclSuccess : ncclRemoteError;
}

// The communicator stays, since another thread may still be in a call.
ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  communicator->aborted = true;
  return ncclSuccess;
}
