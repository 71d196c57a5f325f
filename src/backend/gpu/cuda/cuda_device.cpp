#include "backend/gpu/cuda/cuda_device.h"

#include <utility>

#include "backend/gpu/cuda/graph_cache.h"
#include "backend/gpu/cuda/nccl_collective.h"
#include "backend/gpu/cuda/twins.h"

namespace octavo::gpu {
namespace cuda {
namespace {

// The kernels are built from sm_80 on.
constexpr int kOldestMajor = 8;

struct Card {
  CUdevice handle = 0;
  int major = 0;
  int minor = 0;
  DeviceInfo info;
};

Card read_card(const Driver& driver, int ordinal) {
  const auto require = [&](CUresult result) { driver.require(result, "list the GPUs"); };
  Card card;
  require(driver.get_device(&card.handle, ordinal));
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    require(driver.device_attribute(&value, which, card.handle));
    return value;
  };
  std::array<char, 256> name{};
  require(driver.device_name(name.data(), name.size() - 1, card.handle));
  size_t bytes = 0;
  require(driver.device_bytes(&bytes, card.handle));
  card.major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  card.minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  card.info = {.name = name.data(),
               .vendor = "NVIDIA",
               .driver = fmt::format("{}, sm_{}{}", driver.describe(), card.major, card.minor),
               .is_gpu = true,
               .total_bytes = bytes,
               .free_bytes = bytes,
               .max_buffer_bytes = bytes,
               .groups_meet = true};
  card.info.shares_host_memory = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
  return card;
}

std::vector<Card> usable_cards() {
  const Driver& driver = Driver::get();
  int count = 0;
  driver.require(driver.count_devices(&count), "list the GPUs");
  std::vector<Card> cards;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    Card card = read_card(driver, ordinal);
    if (card.major >= kOldestMajor) cards.push_back(std::move(card));
  }
  if (!cards.empty()) return cards;
  throw_input_error(
      "NVIDIA's driver has no card of compute capability {}.0 or above. An older one may run with "
      "--device opencl.",
      kOldestMajor);
}

// The A100 and its successors are rated for about eight times as much TF32 as FP32. GeForce and
// workstation cards gain at most the factor of two that splitting an operand costs.
bool has_fast_tf32(const Card& card) {
  return card.major == 10 || (card.major < 10 && card.minor == 0);
}

// Takes the graphs, which hold its address, with it.
class GraphedBuffer final : public CudaBuffer {
 public:
  GraphedBuffer(const CudaQueue& queue, GraphCache& graphs, size_t size_bytes)
      : CudaBuffer(queue, size_bytes), graphs_(graphs) {}
  ~GraphedBuffer() override { graphs_.clear(); }

 private:
  GraphCache& graphs_;
};

class OpenCard final : public CudaDevice {
 public:
  explicit OpenCard(const Card& card)
      : info_(card.info), fast_tf32_(has_fast_tf32(card)), queue_(card.handle), graphs_(queue_) {
    for (const KernelInfo& kernel : kKernels) portable_.push_back(queue_.find(kernel.name));
    for (const Twin& twin : kTwins) twins_.push_back(queue_.find(twin.name));
    info_.free_bytes = queue_.context().free_bytes();
  }

  const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Buffer> allocate(size_t size_bytes) override {
    return std::make_unique<GraphedBuffer>(queue_, graphs_, size_bytes);
  }

  // From memory that is not pinned, the driver takes a copy before it returns.
  void upload(std::span<const std::byte> bytes, const Buffer& to, size_t offset_bytes) override {
    queue_.enter();
    queue_.check(queue_.driver().upload(CudaBuffer::address_of(&to) + offset_bytes, bytes.data(),
                                        bytes.size(), queue_.stream()));
  }

  void submit(std::span<const Launch> launches) override {
    queue_.enter();
    const auto launch_each = [this, &launches] {
      for (const Launch& launch : launches) start(launch);
    };
    if (!is_enabled(FastPath::kReplay)) return launch_each();
    if (graphs_.run(launches, launch_each)) count_uses(FastPath::kReplay, launches.size());
  }

  void download(const Buffer& from, std::span<std::byte> bytes) override {
    const Driver& driver = queue_.driver();
    queue_.enter();
    queue_.check(driver.download(bytes.data(), CudaBuffer::address_of(&from), bytes.size(),
                                 queue_.stream()));
    queue_.check(driver.wait(queue_.stream()));
  }

  void download_while(const Buffer& from, std::span<std::byte> bytes,
                      const std::function<void()>& meanwhile) override {
    queue_.start_download(CudaBuffer::address_of(&from), bytes.size());
    meanwhile();
    queue_.finish_download(bytes);
  }

  bool gains_from(FastPath path) const override {
    return fast_tf32_ || path == FastPath::kInt8Products || path == FastPath::kReplay;
  }
  void enable(FastPath path, bool on) override {
    graphs_.clear();
    Device::enable(path, on);
  }

  std::unique_ptr<Collective> join_ranks(NcclPlace place) override {
    return join_with_nccl(queue_, std::move(place));
  }

 private:
  void start(const Launch& launch) {
    constexpr size_t kMostBuffers = std::tuple_size_v<decltype(launch.buffers)>;
    std::array<CUdeviceptr, kMostBuffers> addresses{};
    std::array<void*, kMostBuffers + 1> parameters{};
    for (int i = 0; i < launch.buffer_count; ++i) {
      addresses[i] = CudaBuffer::address_of(launch.buffers[i]);
      parameters[i] = &addresses[i];
    }
    auto arguments = launch.arguments;
    parameters[launch.buffer_count] = arguments.data();

    for (size_t i = 0; i < kTwins.size(); ++i) {
      const Twin& twin = kTwins[i];
      if (twin.portable != launch.kernel || !is_enabled(twin.path) || !twin.takes(launch)) continue;
      count_uses(twin.path, 1);
      return queue_.launch(twins_[i], launch.grid, kTwinGroup, parameters);
    }
    const auto kernel = static_cast<size_t>(launch.kernel);
    queue_.launch(portable_[kernel], launch.grid, kKernels[kernel].group_size, parameters);
  }

  DeviceInfo info_;
  bool fast_tf32_;
  CudaQueue queue_;
  GraphCache graphs_;
  // In the order of Kernel, and of kTwins.
  std::vector<CUfunction> portable_;
  std::vector<CUfunction> twins_;
};

}  // namespace
}  // namespace cuda

bool has_cuda() { return true; }

std::vector<DeviceInfo> list_cuda_devices() {
  std::vector<DeviceInfo> devices;
  for (cuda::Card& card : cuda::usable_cards()) devices.push_back(std::move(card.info));
  return devices;
}

uint64_t free_cuda_bytes(int index) {
  return cuda::CudaContext(cuda::usable_cards().at(index).handle).free_bytes();
}

std::unique_ptr<CudaDevice> open_cuda_device(int index) {
  return std::make_unique<cuda::OpenCard>(cuda::usable_cards().at(index));
}

}  // namespace octavo::gpu
