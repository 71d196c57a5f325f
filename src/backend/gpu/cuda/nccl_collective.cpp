// ncclAllReduce picks its order of adding by the size and the wiring. So NCCL only gathers every
// rank's terms, and a kernel adds them.
#include "backend/gpu/cuda/nccl_collective.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "backend/gpu/cuda/kernels/shapes.h"
#include "base/arithmetic.h"

namespace octavo::gpu {
namespace cuda {
namespace {

using namespace std::chrono_literals;

// The most values that are gathered at a time.
constexpr size_t kRoundValues = size_t{1} << 20;

// NCCL is no part of the toolkit, so the little that is used of version 2's ABI is declared here.
class Nccl {
 public:
  struct Communicator;
  static constexpr int kFloat32 = 7;

  static const Nccl& get() {
    static const Nccl nccl(SharedLibrary("libnccl.so.2"));
    return nccl;
  }

  void require(int result) const {
    if (result != 0) throw_input_error("NCCL cannot start: {}.", describe(result));
  }

  const char* (*describe)(int result);
  int (*make_id)(NcclId* id);
  int (*join)(Communicator** communicator, int count, NcclId id, int rank);
  int (*all_gather)(CUdeviceptr own, CUdeviceptr all, size_t count, int type,
                    Communicator* communicator, CUstream stream);
  int (*abort)(Communicator* communicator);

 private:
  explicit Nccl(const SharedLibrary& library) {
    if (!library.is_open()) throw_input_error("NCCL cannot be loaded: {}.", library.fault());
    const auto bind = [&]<class Function>(Function*& member, const char* symbol) {
      member = library.find<Function>(symbol);
    };
    bind(describe, "ncclGetErrorString");
    bind(make_id, "ncclGetUniqueId");
    bind(join, "ncclCommInitRank");
    bind(all_gather, "ncclAllGather");
    bind(abort, "ncclCommAbort");
  }
};

class NcclCollective final : public Collective {
 public:
  NcclCollective(const CudaQueue& queue, NcclPlace place)
      : queue_(queue),
        place_(std::move(place)),
        add_terms_(queue.find("add_terms")),
        terms_(queue, sizeof(float) * kRoundValues * place_.count) {
    nccl_.require(nccl_.join(&communicator_, place_.count, place_.id, place_.rank));
    watcher_ = std::thread(&NcclCollective::watch, this);
  }

  ~NcclCollective() override {
    queue_.drain();
    ending_ = true;
    watcher_.join();
  }
  NcclCollective(const NcclCollective&) = delete;
  NcclCollective& operator=(const NcclCollective&) = delete;

  void sum_in_rank_order(const Buffer& values, size_t count) override {
    queue_.enter();
    CUdeviceptr terms = CudaBuffer::address_of(&terms_);
    for (size_t done = 0; done < count; done += kRoundValues) {
      CUdeviceptr own = CudaBuffer::address_of(&values) + sizeof(float) * done;
      SumArgs args = {.values = static_cast<int>(std::min(kRoundValues, count - done)),
                      .terms = place_.count};
      gather(own, terms, args.values);
      std::array<void*, 3> parameters = {&terms, &own, &args};
      queue_.launch(add_terms_, {divide_up(args.values, kLargeGroup)}, kLargeGroup, parameters);
    }
  }

 private:
  void gather(CUdeviceptr own, CUdeviceptr terms, size_t count) {
    const std::lock_guard lock(mutex_);
    if (aborted_) throw DeviceLost("Another rank is lost.");
    const int result =
        nccl_.all_gather(own, terms, count, Nccl::kFloat32, communicator_, queue_.stream());
    if (result != 0) throw DeviceLost(fmt::format("NCCL has failed: {}.", nccl_.describe(result)));
  }

  // NCCL's kernels wait for a dead rank for ever, and so would every call that waits for them.
  // Unlike ncclCommDestroy, an abort needs no other rank, so it is also the usual end.
  void watch() {
    while (!ending_ && !place_.is_rank_lost()) std::this_thread::sleep_for(100ms);
    aborted_ = true;
    // A call that does not return is waiting for the very kernels that the abort ends.
    const std::unique_lock lock(mutex_, 1s);
    nccl_.abort(communicator_);
  }

  const Nccl& nccl_ = Nccl::get();
  const CudaQueue& queue_;
  NcclPlace place_;
  CUfunction add_terms_;
  CudaBuffer terms_;
  Nccl::Communicator* communicator_ = nullptr;
  // Held during calls on the communicator.
  std::timed_mutex mutex_;
  std::atomic<bool> aborted_ = false;
  std::atomic<bool> ending_ = false;
  std::thread watcher_;
};

}  // namespace

std::unique_ptr<Collective> join_with_nccl(const CudaQueue& queue, NcclPlace place) {
  return std::make_unique<NcclCollective>(queue, std::move(place));
}

}  // namespace cuda

void load_nccl() { cuda::Nccl::get(); }

NcclId make_nccl_id() {
  const cuda::Nccl& nccl = cuda::Nccl::get();
  NcclId id{};
  nccl.require(nccl.make_id(&id));
  return id;
}

}  // namespace octavo::gpu
