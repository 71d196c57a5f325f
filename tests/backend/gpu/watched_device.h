#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <utility>
#include <vector>

#include "backend/gpu/device.h"

namespace octavo {

// A real device that records what it is asked, and may have a smaller limit for buffers.
class WatchedDevice : public gpu::Device {
 public:
  explicit WatchedDevice(std::shared_ptr<gpu::Device> inner, uint64_t max_buffer_bytes = 1 << 26)
      : inner_(std::move(inner)), info_(inner_->info()) {
    info_.max_buffer_bytes = max_buffer_bytes;
  }

  void forbid_meetings() { info_.groups_meet = false; }

  const gpu::DeviceInfo& info() const override { return info_; }

  std::unique_ptr<gpu::Buffer> allocate(size_t size_bytes) override {
    EXPECT_LE(size_bytes, info_.max_buffer_bytes);
    allocated_bytes += size_bytes;
    return inner_->allocate(size_bytes);
  }

  void upload(std::span<const std::byte> bytes, const gpu::Buffer& to, size_t offset) override {
    ++uploads;
    inner_->upload(bytes, to, offset);
  }

  void submit(std::span<const gpu::Launch> launches) override {
    lists.emplace_back(launches.begin(), launches.end());
    inner_->submit(launches);
  }

  void download(const gpu::Buffer& from, std::span<std::byte> bytes) override {
    ++downloads;
    inner_->download(from, bytes);
  }

  uint64_t allocated_bytes = 0;
  int uploads = 0;
  int downloads = 0;
  std::vector<std::vector<gpu::Launch>> lists;

 private:
  std::shared_ptr<gpu::Device> inner_;
  gpu::DeviceInfo info_;
};

}  // namespace octavo
