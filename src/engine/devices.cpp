#include "engine/devices.h"

#include <algorithm>
#include <filesystem>

#include "backend/cpu/cpu_backend.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/gpu/opencl/opencl_device.h"
#include "backend/ref/ref_backend.h"
#include "base/printable.h"
#include "base/strings.h"
#include "engine/gpu.h"

namespace octavo {
namespace {

using Listing = std::vector<gpu::DeviceInfo>;

// Empty if there is none.
Listing try_listing(Device kind) {
  try {
    return kind == Device::kCuda ? gpu::list_cuda_devices() : gpu::list_opencl_devices();
  } catch (const std::runtime_error&) {
    return {};
  }
}

Listing require_listing(Device kind) {
  if (kind == Device::kCuda) return gpu::list_cuda_devices();
  Listing listing = gpu::list_opencl_devices();
  if (!listing.empty()) return listing;
  throw InputError(gpu::has_opencl()
                       ? "OpenCL has no device here. Install your GPU's OpenCL driver and the "
                         "loader (ocl-icd-libopencl1 on Debian), or use another --device."
                       : "This octavo was built without OpenCL. Install its headers and build "
                         "again, or use another --device.");
}

// Merely listing PoCL loads a whole compiler, which a machine without a GPU should not pay for.
bool kernel_drives_a_gpu() {
  return std::ranges::any_of(
      std::array{"/dev/dri", "/dev/kfd", "/dev/nvidiactl", "/dev/dxg", "/dev/mali0"},
      [](const char* path) {
        std::error_code ignored;
        return std::filesystem::exists(path, ignored);
      });
}

GpuReport report_of(Device kind, int index, const gpu::DeviceInfo& info) {
  return {.kind = kind,
          .index = index,
          .name = info.name,
          .driver = info.driver,
          .is_real = info.is_gpu,
          .shares_host_memory = info.shares_host_memory || !info.is_gpu,
          .total_bytes = info.total_bytes};
}

// Ranks take turns among the first device and those after it with its name, so that a card is not
// joined by the GPU in the processor.
std::shared_ptr<Gpu> pick(Device kind, const Listing& listing, const EngineOptions& options,
                          int rank_on_machine) {
  const int first = options.device_index.value_or(0);
  if (first < 0 || first >= std::ssize(listing)) {
    throw_input_error(
        "--device {0}:{1} is not there: the last is {0}:{2}. `octavo inspect` lists the devices.",
        name_of(kind), first, listing.size() - 1);
  }
  std::vector<int> alike;
  for (int index = first; index < std::ssize(listing); ++index) {
    if (listing[index].name == listing[first].name) alike.push_back(index);
  }
  const int index = alike[rank_on_machine % alike.size()];
  GpuReport report = report_of(kind, index, listing[index]);
  report.alike = static_cast<int>(alike.size());
  return std::make_shared<Gpu>(report, listing[index], options.enforce_eager);
}

// Null for the CPU.
std::shared_ptr<Gpu> choose_gpu(const EngineOptions& options, int rank_on_machine) {
  if (options.device == Device::kCuda || options.device == Device::kOpenCl) {
    if (options.resident_experts) {
      throw_input_error("A GPU holds every expert, so --resident-experts needs --device cpu.");
    }
    return pick(options.device, require_listing(options.device), options, rank_on_machine);
  }
  if (options.device != Device::kAuto || options.resident_experts) return nullptr;
  for (const Device kind : {Device::kCuda, Device::kOpenCl}) {
    if (kind == Device::kOpenCl && !kernel_drives_a_gpu()) break;
    const Listing listing = try_listing(kind);
    if (listing.empty() || !listing.front().is_gpu) continue;
    return pick(kind, listing, options, rank_on_machine);
  }
  return nullptr;
}

}  // namespace

std::string_view name_of(Device device) {
  constexpr std::array kNames = {"auto", "cpu", "cuda", "opencl", "reference"};
  return kNames[static_cast<size_t>(device)];
}

DeviceChoice parse_device(std::string_view text) {
  for (const Device device : {Device::kAuto, Device::kCpu, Device::kCuda, Device::kOpenCl}) {
    if (text == name_of(device)) return {device};
  }
  for (const Device device : {Device::kCuda, Device::kOpenCl}) {
    const std::string prefix = fmt::format("{}:", name_of(device));
    if (!text.starts_with(prefix)) continue;
    const std::optional<int> index = parse_number<int>(text.substr(prefix.size()));
    if (index >= 0) return {device, index};
  }
  throw_input_error("The device must be auto, cpu, cuda, opencl, cuda:N or opencl:N, not '{}'.",
                    text);
}

std::vector<std::string> built_backends() {
  std::vector<std::string> names = {"cpu"};
  if (gpu::has_cuda()) names.emplace_back(name_of(Device::kCuda));
  if (gpu::has_opencl()) names.emplace_back(name_of(Device::kOpenCl));
  return names;
}

std::string GpuReport::id() const { return fmt::format("{}:{}", name_of(kind), index); }

std::string GpuReport::describe() const {
  return fmt::format("{}: {}, {}, {}{}", id(), name, format_bytes(total_bytes), driver,
                     is_real ? "" : " (not a GPU)");
}

std::vector<GpuReport> list_gpus() {
  std::vector<GpuReport> reports;
  for (const Device kind : {Device::kCuda, Device::kOpenCl}) {
    int index = 0;
    for (const gpu::DeviceInfo& info : try_listing(kind)) {
      reports.push_back(report_of(kind, index++, info));
    }
  }
  return reports;
}

Processor::Processor(const EngineOptions& options, int rank_on_machine)
    : gpu_(choose_gpu(options, rank_on_machine)) {
  if (gpu_) kind_ = gpu_->report().kind;
  if (options.device == Device::kReference) kind_ = Device::kReference;
}

std::unique_ptr<Backend> Processor::make_backend(const Numerics& numerics, int threads) const {
  if (gpu_) return make_gpu_backend(gpu_->open(), numerics, threads);
  if (kind_ == Device::kReference) return make_ref_backend(numerics);
  return make_cpu_backend(numerics, selected_isa(), threads);
}

}  // namespace octavo
