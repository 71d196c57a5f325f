#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "backend/gpu/device.h"
#include "base/error.h"

namespace octavo::gpu {

// What all ranks must give NCCL to find one another.
using NcclId = std::array<char, 128>;

struct NcclPlace {
  NcclId id{};
  int rank = 0;
  int count = 0;
  // Called on another thread. Once it is true, sums that wait for other ranks are given up.
  std::function<bool()> is_rank_lost;
};

// Works on its device's queue, and is destroyed before that device.
class Collective {
 public:
  virtual ~Collective() = default;

  // Each FP32 value becomes ((rank 0's + rank 1's) + rank 2's) + ..., on every rank.
  virtual void sum_in_rank_order(const Buffer& values, size_t count) = 0;
};

class CudaDevice : public Device {
 public:
  // All ranks call it at once, each with a device of its own. Throws an InputError.
  virtual std::unique_ptr<Collective> join_ranks(NcclPlace place) = 0;
};

// There is no driver or no card, as opposed to one that does not work.
class NoCuda : public InputError {
 public:
  using InputError::InputError;
};

// Whether this build has the kernels.
bool has_cuda();

// The cards that can run them, with all of their memory given as free. If there are none, throws an
// InputError that says why.
std::vector<DeviceInfo> list_cuda_devices();

// These two take an index into that list, and throw an InputError. The first counts what a context
// takes as used, and gives it back.
uint64_t free_cuda_bytes(int index);
std::unique_ptr<CudaDevice> open_cuda_device(int index);

// Both throw an InputError. Only one rank makes the id.
void load_nccl();
NcclId make_nccl_id();

}  // namespace octavo::gpu
