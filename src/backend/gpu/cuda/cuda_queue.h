#pragma once

#include <memory>
#include <span>
#include <type_traits>

#include "backend/gpu/cuda/driver.h"
#include "backend/gpu/device.h"

namespace octavo::gpu::cuda {

// A handle of the driver's, with the call that frees it.
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

// A hold on a card's primary context, which NCCL and any other library in the process share.
class CudaContext {
 public:
  // Throws an InputError.
  explicit CudaContext(CUdevice card);
  ~CudaContext();
  CudaContext(const CudaContext&) = delete;
  CudaContext& operator=(const CudaContext&) = delete;

  // The driver's calls act on the context that their thread entered last.
  CUresult enter() const { return driver_.enter_context(context_); }
  uint64_t free_bytes() const;

 private:
  const Driver& driver_ = Driver::get();
  CUdevice card_;
  CUcontext context_ = nullptr;
};

// A context with the kernels and one stream. Only its constructor and `find` throw an InputError;
// all else throws DeviceLost.
class CudaQueue {
 public:
  explicit CudaQueue(CUdevice card);
  ~CudaQueue() { drain(); }
  CudaQueue(const CudaQueue&) = delete;
  CudaQueue& operator=(const CudaQueue&) = delete;

  const Driver& driver() const { return driver_; }
  const CudaContext& context() const { return context_; }
  CUstream stream() const { return stream_.get(); }
  CUfunction find(const char* kernel) const;

  void check(CUresult result) const;
  void enter() const { check(context_.enter()); }
  // Each of `parameters` points to one of the kernel's.
  void launch(CUfunction kernel, Grid grid, int threads, std::span<void*> parameters) const;
  // Between them, more may be queued. The second waits only for what came before the first.
  void start_download(CUdeviceptr from, size_t size_bytes);
  void finish_download(std::span<std::byte> bytes) const;
  // Enters and waits. It is for destructors, so a failure is left for the next call to find.
  void drain() const noexcept;

 private:
  const Driver& driver_ = Driver::get();
  CudaContext context_;
  Owned<CUmodule> module_{nullptr, driver_.unload_module};
  Owned<CUstream> stream_{nullptr, driver_.destroy_stream};
  Owned<CUevent> arrived_{nullptr, driver_.destroy_event};
  // A copy to memory that is not pinned would wait.
  Owned<void*> pinned_{nullptr, driver_.free_pinned};
  size_t pinned_bytes_ = 0;
};

class CudaBuffer : public Buffer {
 public:
  // Throws an InputError if there is no room.
  CudaBuffer(const CudaQueue& queue, size_t size_bytes);
  ~CudaBuffer() override;

  // 0 for null.
  static CUdeviceptr address_of(const Buffer* buffer) {
    return buffer == nullptr ? 0 : static_cast<const CudaBuffer*>(buffer)->address_;
  }

 private:
  const CudaQueue& queue_;
  CUdeviceptr address_ = 0;
};

}  // namespace octavo::gpu::cuda
