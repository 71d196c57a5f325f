#include "device/device_speed.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <memory>
#include <vector>

#include "base/machine.h"
#include "base/random.h"

namespace octavo {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kLayerWeights = uint64_t{kTimedWidth} * kTimedWidth;
// In int8 that is 64 MB, which is more than the cache of any GPU that a CPU could match.
constexpr int kGpuLayers = 4;

// Products that are run before their result is awaited, as those of a step are.
struct Pass {
  int rows;
  int products;
};

// Random BF16 values of either sign, between 1/128 and 1/64.
LinearSpec random_layer() {
  auto bytes = std::make_shared<std::vector<std::byte>>(kLayerWeights * sizeof(uint16_t));
  for (size_t at = 0; at < bytes->size(); at += sizeof(uint64_t)) {
    const uint64_t four_values = (random_bits(0, at) & 0x807F807F807F807F) | 0x3C003C003C003C00;
    std::memcpy(&(*bytes)[at], &four_values, sizeof four_values);
  }
  return {.parts = {{.origin = "a timed layer",
                     .dtype = DType::kBFloat16,
                     .rows = kTimedWidth,
                     .columns = kTimedWidth,
                     .values = *bytes,
                     .buffer = bytes}}};
}

// Copies of one layer on a back end.
class TimedLayers {
 public:
  TimedLayers(std::unique_ptr<Backend> backend, const LinearSpec& layer, int copies)
      : backend_(std::move(backend)), layers_(copies) {
    for (auto& stored : layers_) stored = backend_->store_linear(layer);
  }

  // The best of several passes: noise only slows, and an idle device takes a while to speed up.
  double seconds_per_product(Pass pass) const {
    constexpr int kFewestPasses = 3;
    constexpr Clock::duration kShortestTime = std::chrono::milliseconds(50);
    const auto in = backend_->make_activations(pass.rows, kTimedWidth);
    const auto out = backend_->make_activations(pass.rows, kTimedWidth);
    const auto first_row = backend_->make_activations(1, kTimedWidth);
    std::vector<float> values(pass.rows * kTimedWidth);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<float>(random_fraction(1, i));
    backend_->write(values, *in);

    Clock::duration best = Clock::duration::max();
    const Clock::time_point end = Clock::now() + kShortestTime;
    for (int done = 0; done < kFewestPasses || Clock::now() < end; ++done) {
      const Clock::time_point start = Clock::now();
      for (int product = 0; product < pass.products; ++product) {
        backend_->linear(*in, *layers_[product % layers_.size()], *out, Epilogue::kStore);
      }
      // All of the rows would time the bus.
      backend_->gather_rows(*out, std::array{0}, *first_row);
      backend_->read(*first_row, std::span(values).first(kTimedWidth));
      best = std::min(best, Clock::now() - start);
    }
    return std::chrono::duration<double>(best).count() / pass.products;
  }

 private:
  std::unique_ptr<Backend> backend_;
  std::vector<std::unique_ptr<LinearWeights>> layers_;
};

// One layer is more than a core's share of any cache, and a model's weights come from memory.
int layers_for_cpu(int threads) {
  constexpr uint64_t kMostLayers = 64;
  const uint64_t room = available_memory_bytes() / 4 / kLayerWeights;
  const uint64_t wanted = std::clamp<uint64_t>(threads, kGpuLayers, kMostLayers);
  return static_cast<int>(std::clamp<uint64_t>(room, 1, wanted));
}

}  // namespace

Speedup measure_speedup(const MakeBackend& gpu, const MakeBackend& cpu, int threads) {
  constexpr Numerics kInt8 = {.mode = Numerics::Mode::kInt8Everywhere};
  const LinearSpec layer = random_layer();
  const auto seconds_on = [&](const MakeBackend& make_backend, int copies) {
    const TimedLayers layers(make_backend(kInt8), layer, copies);
    return std::array{layers.seconds_per_product({.rows = 1, .products = 4 * copies}),
                      layers.seconds_per_product({.rows = 256, .products = 1})};
  };
  const auto [gpu_decode, gpu_prefill] = seconds_on(gpu, kGpuLayers);
  const auto [cpu_decode, cpu_prefill] = seconds_on(cpu, layers_for_cpu(threads));
  return {.decode = cpu_decode / gpu_decode, .prefill = cpu_prefill / gpu_prefill};
}

}  // namespace octavo
