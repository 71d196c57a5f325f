#include "backend/gpu/cuda/cuda_queue.h"

#include <algorithm>
#include <cstring>

#include "base/printable.h"

// The fat binary of kernels/all.cu, from embedded_kernels.cpp.
extern "C" const unsigned char octavo_cuda_kernels[];

namespace octavo::gpu::cuda {

CudaContext::CudaContext(CUdevice card) : card_(card) {
  driver_.require(driver_.retain_context(&context_, card), "open the GPU");
}

CudaContext::~CudaContext() { driver_.release_context(card_); }

uint64_t CudaContext::free_bytes() const {
  size_t free = 0;
  size_t total = 0;
  driver_.require(enter(), "open the GPU");
  driver_.require(driver_.memory_info(&free, &total), "ask for the GPU's free memory");
  return free;
}

CudaQueue::CudaQueue(CUdevice card) : context_(card) {
  driver_.require(context_.enter(), "open the GPU");
  CUmodule module = nullptr;
  driver_.require(driver_.load_module(&module, octavo_cuda_kernels), "load the CUDA kernels");
  module_.reset(module);
  CUstream stream = nullptr;
  driver_.require(driver_.create_stream(&stream, CU_STREAM_NON_BLOCKING), "create a CUDA stream");
  stream_.reset(stream);
  CUevent event = nullptr;
  driver_.require(driver_.create_event(&event, CU_EVENT_DISABLE_TIMING), "create a CUDA event");
  arrived_.reset(event);
}

CUfunction CudaQueue::find(const char* kernel) const {
  CUfunction function = nullptr;
  driver_.require(driver_.find_kernel(&function, module_.get(), kernel), "load a CUDA kernel");
  return function;
}

void CudaQueue::check(CUresult result) const {
  if (result == CUDA_SUCCESS) return;
  throw DeviceLost(fmt::format("The GPU has failed with {}.", driver_.name_of(result)));
}

void CudaQueue::launch(CUfunction kernel, Grid grid, int threads,
                       std::span<void*> parameters) const {
  check(driver_.launch(kernel, grid.x, grid.y, grid.z, threads, 1, 1, /*sharedMemBytes=*/0,
                       stream(), parameters.data(), /*extra=*/nullptr));
}

void CudaQueue::start_download(CUdeviceptr from, size_t size_bytes) {
  enter();
  if (size_bytes > pinned_bytes_) {
    void* memory = nullptr;
    check(driver_.allocate_pinned(&memory, size_bytes));
    pinned_.reset(memory);
    pinned_bytes_ = size_bytes;
  }
  check(driver_.download(pinned_.get(), from, size_bytes, stream()));
  check(driver_.record_event(arrived_.get(), stream()));
}

void CudaQueue::finish_download(std::span<std::byte> bytes) const {
  check(driver_.wait_for_event(arrived_.get()));
  std::memcpy(bytes.data(), pinned_.get(), bytes.size());
}

void CudaQueue::drain() const noexcept {
  context_.enter();
  driver_.wait(stream());
}

CudaBuffer::CudaBuffer(const CudaQueue& queue, size_t size_bytes) : queue_(queue) {
  queue.enter();
  const CUresult result = queue.driver().allocate(&address_, std::max<size_t>(size_bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw_input_error(
        "The GPU has no room for another {}: {} is free. Lower --gpu-memory-utilization, or end "
        "other programs that use it.",
        format_bytes(size_bytes), format_bytes(queue.context().free_bytes()));
  }
  queue.check(result);
}

CudaBuffer::~CudaBuffer() {
  queue_.drain();
  queue_.driver().free(address_);
}

}  // namespace octavo::gpu::cuda
