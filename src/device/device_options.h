#pragma once

#include <optional>

namespace octavo {

// kAuto takes a GPU that has passed its trial. kReference is the scalar specification, for tests.
enum class Device { kAuto, kCpu, kCuda, kOpenCl, kReference };

// What stays on the CPU beside a GPU, counted from the last layer.
struct CpuShare {
  int layers = 0;
  // The layers whose experts do, even if the rest of them does not.
  int experts = 0;

  // `from_end` is 1 for the last layer, and 0 outside the layers.
  bool has_layer(int from_end) const { return from_end > 0 && from_end <= layers; }
  bool has_experts(int from_end) const {
    return has_layer(from_end) || (from_end > 0 && from_end <= experts);
  }
  bool empty() const { return !has_experts(1); }
};

// Where a model runs. An empty field is `auto`.
struct DeviceOptions {
  Device device = Device::kAuto;
  // Among the devices of that kind. Further ranks on a machine take the ones after it.
  std::optional<int> device_index;
  // A GPU gets each launch by itself, and replays no steps.
  bool enforce_eager = false;
  std::optional<int> threads;
  // How many of a layer's routed experts to keep in memory.
  std::optional<int> resident_experts;
  // --cpu-layers and --cpu-experts.
  std::optional<int> cpu_layers;
  std::optional<int> cpu_experts;
  int tensor_parallel_size = 1;
};

}  // namespace octavo
