#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string>

#include "backend/gpu/gpu_backend.h"
#include "device/probes.h"

namespace octavo {

// A GPU that runs nothing, and notes which kernels it was asked for.
class LaunchRecorder final : public gpu::Device {
 public:
  const gpu::DeviceInfo& info() const override { return info_; }
  std::unique_ptr<gpu::Buffer> allocate(size_t /*size_bytes*/) override {
    return std::make_unique<gpu::Buffer>();
  }
  void upload(std::span<const std::byte> /*bytes*/, const gpu::Buffer& /*to*/,
              size_t /*offset_bytes*/) override {}
  void download(const gpu::Buffer& /*from*/, std::span<std::byte> bytes) override {
    ++waits;
    std::ranges::fill(bytes, std::byte{});
  }

  void submit(std::span<const gpu::Launch> launches) override {
    launch_count += launches.size();
    for (const gpu::Launch& launch : launches) {
      const std::string name = gpu::kKernels[static_cast<size_t>(launch.kernel)].name;
      names.insert(name);
      variants.insert(fmt::format("{} {}", name, variant_of(launch, name)));
    }
  }

  size_t launch_count = 0;
  int waits = 0;
  std::set<std::string> names;
  // With each name, what chooses among the kernel's own branches: mostly a number format.
  std::set<std::string> variants;

 private:
  static int variant_of(const gpu::Launch& launch, std::string_view name) {
    if (name.starts_with("multiply") || name == "embed" || name == "rescore") {
      return launch.arguments_as<gpu::MatrixPiece>().format;
    }
    if (name == "store_heads" || name == "finish_attention") {
      return launch.arguments_as<gpu::HeadShape>().format;
    }
    if (name == "attend") {
      const auto arguments = launch.arguments_as<gpu::AttendArgs>();
      return 10 * arguments.shape.format + arguments.split;
    }
    if (name == "round_rows") return launch.arguments_as<gpu::RoundArgs>().format;
    return 0;
  }

  gpu::DeviceInfo info_ = {.max_buffer_bytes = 1 << 30, .groups_meet = true};
};

inline MakeBackend backends_on(const std::shared_ptr<gpu::Device>& device) {
  return [device](const Numerics& numerics) { return make_gpu_backend(device, numerics, 1); };
}

}  // namespace octavo
