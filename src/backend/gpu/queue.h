#pragma once

#include <cstring>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "backend/gpu/device.h"

namespace octavo::gpu {

// It may be dropped while recorded launches still name it.
using Memory = std::shared_ptr<const Buffer>;

// The launches of a step, until they go to the device as one list.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  using Buffers = std::initializer_list<const Buffer*>;

  explicit Queue(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  Device& device() const { return *device_; }
  Memory allocate(size_t size_bytes);

  template <class Value>
  Memory store(const std::vector<Value>& values) {
    Memory memory = allocate(values.size() * sizeof(Value));
    if (!values.empty()) device_->upload(std::as_bytes(std::span(values)), *memory, 0);
    return memory;
  }

  // The pieces of a pool, if there is one, follow the other buffers.
  template <class Arguments>
  void launch(Kernel kernel, Grid grid, Buffers buffers, const Arguments& arguments,
              std::span<const Memory> pool = {}) {
    static_assert(sizeof arguments <= sizeof(Launch::arguments));
    record(kernel, grid, buffers, std::as_bytes(std::span(&arguments, 1)), pool);
  }

  // For a kernel with a meeting, whose arguments have a `phase`.
  template <class Arguments>
  void launch_with_meeting(Kernel kernel, Grid grid, Buffers buffers, Arguments arguments,
                           std::span<const Memory> pool = {}) {
    const bool meet = device_->info().groups_meet;
    arguments.phase = meet ? kWithMeeting : kBeforeMeeting;
    launch(kernel, grid, buffers, arguments, pool);
    arguments.phase = kAfterMeeting;
    if (!meet) launch(kernel, grid, buffers, arguments, pool);
  }

  // An operation may fuse the launch before it into its own. Null if all have been submitted.
  const Launch* last_launch() const { return launches_.empty() ? nullptr : &launches_.back(); }
  Launch take_last_launch();

  void submit();
  // Comes after every recorded launch that names the buffer.
  void upload(std::span<const std::byte> bytes, const Buffer& to);
  // Submits, and waits.
  void download(const Buffer& from, std::span<std::byte> bytes);
  // Before it waits, it also submits what `meanwhile` records.
  void download_while(const Buffer& from, std::span<std::byte> bytes,
                      const std::function<void()>& meanwhile);

 private:
  void record(Kernel kernel, Grid grid, Buffers buffers, std::span<const std::byte> arguments,
              std::span<const Memory> pool);

  std::shared_ptr<Device> device_;
  std::vector<Launch> launches_;
  std::vector<std::unique_ptr<Buffer>> dropped_;
};

// Working memory that only grows. Operations ask for what their largest batch needs, so it has its
// size after the first step.
class Scratch {
 public:
  explicit Scratch(Queue& queue) : queue_(queue) {}

  // The contents are lost if it grows.
  const Buffer* at_least(size_t size_bytes);
  const Buffer* floats(size_t rows, size_t width) { return at_least(sizeof(float) * rows * width); }

 private:
  Queue& queue_;
  Memory memory_;
  size_t size_bytes_ = 0;
};

// An input that changes from step to step. It keeps its buffer, so that steps submit equal lists.
class StepInput {
 public:
  explicit StepInput(Queue& queue) : queue_(queue), room_(queue) {}

  void set(std::span<const int32_t> words);
  const Buffer* buffer() const { return buffer_; }
  int size() const { return static_cast<int>(words_.size()); }

 private:
  Queue& queue_;
  Scratch room_;
  const Buffer* buffer_ = nullptr;
  std::vector<int32_t> words_;
};

// For the structs of kernels/layout.h.
template <class Value>
void append_words(std::vector<int32_t>& words, std::span<const Value> values) {
  static_assert(sizeof(Value) % sizeof(int32_t) == 0);
  if (values.empty()) return;
  const size_t start = words.size();
  words.resize(start + values.size_bytes() / sizeof(int32_t));
  std::memcpy(&words[start], values.data(), values.size_bytes());
}

}  // namespace octavo::gpu
