#include "backend/gpu/queue.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/printable.h"

namespace octavo::gpu {

Memory Queue::allocate(size_t size_bytes) {
  const DeviceInfo& info = device_->info();
  if (size_bytes > info.max_buffer_bytes) {
    throw_input_error(
        "A step needs a buffer of {}, but the largest that {} allows is {}. Lower "
        "--max-num-batched-tokens.",
        format_bytes(size_bytes), info.name, format_bytes(info.max_buffer_bytes));
  }
  constexpr size_t kSmallestBytes = 16;
  return {device_->allocate(std::max(size_bytes, kSmallestBytes)).release(),
          [queue = shared_from_this()](Buffer* dropped) {
            std::unique_ptr<Buffer> buffer(dropped);
            if (!queue->launches_.empty()) queue->dropped_.push_back(std::move(buffer));
          }};
}

void Queue::record(Kernel kernel, Grid grid, Buffers buffers, std::span<const std::byte> arguments,
                   std::span<const Memory> pool) {
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
  Launch& launch = launches_.emplace_back();
  launch.kernel = kernel;
  launch.grid = grid;
  for (const Buffer* buffer : buffers) launch.buffers.at(launch.buffer_count++) = buffer;
  for (const Memory& piece : pool) launch.buffers.at(launch.buffer_count++) = piece.get();
  launch.argument_bytes = static_cast<int>(arguments.size());
  std::memcpy(launch.arguments.data(), arguments.data(), arguments.size());
}

Launch Queue::take_last_launch() {
  const Launch last = launches_.back();
  launches_.pop_back();
  return last;
}

void Queue::submit() {
  if (launches_.empty()) return;
  device_->submit(launches_);
  launches_.clear();
  dropped_.clear();
}

void Queue::upload(std::span<const std::byte> bytes, const Buffer& to) {
  const bool is_named = std::ranges::any_of(launches_, [&](const Launch& launch) {
    const auto buffers = std::span(launch.buffers).first(launch.buffer_count);
    return std::ranges::find(buffers, &to) != buffers.end();
  });
  if (is_named) submit();
  if (!bytes.empty()) device_->upload(bytes, to, 0);
}

void Queue::download(const Buffer& from, std::span<std::byte> bytes) {
  submit();
  if (!bytes.empty()) device_->download(from, bytes);
}

void Queue::download_while(const Buffer& from, std::span<std::byte> bytes,
                           const std::function<void()>& meanwhile) {
  submit();
  device_->download_while(from, bytes, [&] {
    meanwhile();
    submit();
  });
}

const Buffer* Scratch::at_least(size_t size_bytes) {
  if (memory_ && size_bytes <= size_bytes_) return memory_.get();
  if (memory_) {
    // The old buffer goes first, since there may be no room for both.
    queue_.submit();
    memory_.reset();
  }
  memory_ = queue_.allocate(size_bytes);
  size_bytes_ = size_bytes;
  return memory_.get();
}

void StepInput::set(std::span<const int32_t> words) {
  if (std::ranges::equal(words, words_)) return;
  words_.clear();
  constexpr size_t kFirstBytes = 4096;
  buffer_ = room_.at_least(std::max(std::bit_ceil(words.size_bytes()), kFirstBytes));
  queue_.upload(std::as_bytes(words), *buffer_);
  words_.assign(words.begin(), words.end());
}

}  // namespace octavo::gpu
