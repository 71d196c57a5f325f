#include "backend/gpu/opencl/program.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/log.h"
#include "base/printable.h"
#include "base/strings.h"

namespace octavo::gpu::opencl {
namespace {

constexpr const char* kSource =
#include "program.inc"
    ;

constexpr const char* kSubGroupVariable = "OCTAVO_SUB_GROUP_SIZE";

// Whether a fence can order memory between work-groups.
bool has_device_fences(cl_device_id device) {
  constexpr cl_device_info kFenceCapabilities = 0x1064;
  constexpr cl_bitfield kAcquireReleaseOnDevice = 1 << 1 | 1 << 5;
  const std::string version = device_text(device, CL_DEVICE_VERSION);
  return version.starts_with("OpenCL 3")
             ? (~device_value<cl_bitfield>(device, kFenceCapabilities) & kAcquireReleaseOnDevice) ==
                   0
             : device_text(device, CL_DEVICE_OPENCL_C_VERSION).starts_with("OpenCL C 2");
}

// Those that a kernel may ask for, and can use. The smallest is first.
std::vector<size_t> sub_group_sizes(cl_device_id device) {
  constexpr cl_device_info kSubGroupSizesIntel = 0x4108;
  if (!has_extension(device, "cl_intel_subgroups") ||
      !has_extension(device, "cl_intel_required_subgroup_size")) {
    return {};
  }
  std::vector<size_t> sizes = {8, 16, 32};
  // PoCL does not say, and takes any.
  if (const auto offered = told_value<std::array<size_t, 16>>(device, kSubGroupSizesIntel))
    std::erase_if(sizes, [&](size_t size) { return std::ranges::count(*offered, size) == 0; });
  return sizes;
}

// By default the smallest, which leaves each thread the most registers, and which XMX needs.
std::string sub_group_options(const FoundDevice& device) {
  const std::vector<size_t> sizes = sub_group_sizes(device.id);
  size_t size = sizes.empty() ? 0 : sizes.front();
  if (const char* text = std::getenv(kSubGroupVariable); text != nullptr && *text != '\0') {
    size = parse_number<size_t>(text).value_or(1);
    if (size != 0 && std::ranges::count(sizes, size) == 0) {
      throw_input_error("{} is '{}', but {} takes only 0, for none, or one of [{}].",
                        kSubGroupVariable, escape_controls(text), device.info.name,
                        fmt::join(sizes, ", "));
    }
  }
  if (size == 0) return "";
  const bool has_xmx = size == sizes.front() && size <= 16 &&
                       has_extension(device.id, "cl_intel_subgroup_matrix_multiply_accumulate");
  return fmt::format(
      fmt::runtime(has_xmx ? " -DINTEL_LANES={0} -DMATRIX_LANES={0}" : " -DINTEL_LANES={0}"), size);
}

// The packed dot product is a feature of OpenCL C 3.0.
std::string options_for(const FoundDevice& device, bool is_plain) {
  std::string options = "-cl-std=CL1.2 -DPLAIN";
  if (!is_plain) {
    const bool meet = has_device_fences(device.id);
    const bool is_third = device_text(device.id, CL_DEVICE_VERSION).starts_with("OpenCL 3");
    const bool needs_newer =
        meet || (is_third && has_extension(device.id, "cl_khr_integer_dot_product"));
    options = !needs_newer ? "-cl-std=CL1.2" : is_third ? "-cl-std=CL3.0" : "-cl-std=CL2.0";
    options.append(meet ? " -DGROUPS_MEET" : "").append(sub_group_options(device));
  }
  if ((device_value<cl_device_fp_config>(device.id, CL_DEVICE_SINGLE_FP_CONFIG) &
       CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
    options += " -cl-fp32-correctly-rounded-divide-sqrt";
  }
  // Some drivers print warnings to the terminal.
  return options + " -w";
}

std::string start_of_log(cl_program program, cl_device_id device) {
  constexpr size_t kShownBytes = 1000;
  size_t size = 0;
  cl().clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::vector<char> log(size + 1);
  cl().clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return escape_controls(std::string_view(log.data()).substr(0, kShownBytes));
}

}  // namespace

Program build_program(cl_context context, const FoundDevice& device, std::string_view preamble) {
  const std::string text = std::string(preamble) + kSource;
  std::string fault;
  for (const bool is_plain : {false, true}) {
    const char* source = text.c_str();
    cl_int status = CL_SUCCESS;
    Owned<cl_program> program(cl().clCreateProgramWithSource(context, 1, &source, nullptr, &status),
                              cl().clReleaseProgram);
    if (status == CL_SUCCESS) {
      status = cl().clBuildProgram(program.get(), 1, &device.id,
                                   options_for(device, is_plain).c_str(), nullptr, nullptr);
    }
    if (status == CL_SUCCESS) {
      if (is_plain) {
        log_warning("{} runs without its own instructions, which failed: {}", device.info.name,
                    fault);
      }
      return {std::move(program), !is_plain && has_device_fences(device.id)};
    }
    fault = error_name(status) + (program ? " " + start_of_log(program.get(), device.id) : "");
  }
  throw_input_error(
      "The driver of {} cannot compile the kernels: {}. Update it, or use --device cpu.",
      device.info.name, fault);
}

}  // namespace octavo::gpu::opencl
