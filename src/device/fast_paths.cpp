#include "device/fast_paths.h"

#include <cstdlib>
#include <string_view>

#include "backend/gpu/gpu_backend.h"
#include "base/log.h"
#include "device/probes.h"

namespace octavo {
namespace {

using gpu::FastPath;

struct Candidate {
  FastPath path;
  const char* name;
  Probe::Kind probes;
  // How far it may be from the portable kernels.
  double tolerance;
};

// A graph only replays launches, so one small layer with state shows whether it does.
constexpr Candidate kCudaCandidates[] = {
    {FastPath::kInt8Products, "int8 kernels", Probe::Kind::kInt8Product, 0},
    {FastPath::kFloatProducts, "16-bit kernels", Probe::Kind::k16BitProduct, 2e-5},
    {FastPath::kAttention, "attention kernel", Probe::Kind::kNarrowAttention, 2e-5},
    {FastPath::kReplay, "graphs", Probe::Kind::kRecurrence, 0},
};

constexpr Candidate kOpenClCandidates[] = {
    {FastPath::kInt8Products, "matrix units", Probe::Kind::kInt8Product, 0},
    {FastPath::kReplay, "command buffers", Probe::Kind::kRecurrence, 0},
};

struct Api {
  const char* name;
  // Turns the twins off.
  const char* variable;
  std::span<const Candidate> candidates;
};

constexpr Api kCudaApi = {"CUDA", "OCTAVO_CUDA_TWINS", kCudaCandidates};
constexpr Api kOpenClApi = {"OpenCL", "OCTAVO_MATRIX_UNITS", kOpenClCandidates};

bool twins_are_wanted(const Api& api) {
  const char* value = std::getenv(api.variable);
  const std::string_view text = value == nullptr ? "" : value;
  if (text.empty() || text == "1" || text == "0") return text != "0";
  throw_input_error("{} must be 0 or 1, not '{}'.", api.variable, text);
}

// Empty if there is none.
std::string reason_not_to_try(const Api& api, FastPath path, const gpu::Device& device,
                              bool enforce_eager) {
  if (path == FastPath::kReplay) {
    if (enforce_eager) return "--enforce-eager";
  } else if (!twins_are_wanted(api)) {
    return fmt::format("{}=0", api.variable);
  }
  return device.gains_from(path) ? "" : "this device has none, or would gain nothing";
}

// Empty if there is none.
std::string find_fault(const Candidate& candidate, const std::shared_ptr<gpu::Device>& device) {
  for (const Probe& probe : all_probes()) {
    if (probe.kind != candidate.probes) continue;
    const MakeBackend make = [&](const Numerics& numerics) {
      return make_gpu_backend(device, numerics, 1);
    };
    device->enable(candidate.path, false);
    const std::vector<float> portable = run_whole(probe, make);
    device->enable(candidate.path, true);
    const uint64_t uses_before = device->uses(candidate.path);
    const Agreement agreement = compare(probe, make, portable);
    if (const std::string fault = agreement.fault(candidate.tolerance); !fault.empty()) {
      return fmt::format("{}: {}", probe.name, fault);
    }
    if (device->uses(candidate.path) == uses_before) return probe.name + ": it did not run";
  }
  return "";
}

Verdict judge(const Api& api, const Candidate& candidate,
              const std::shared_ptr<gpu::Device>& device, bool enforce_eager) {
  Verdict verdict = {.path = candidate.path,
                     .name = candidate.name,
                     .reason = reason_not_to_try(api, candidate.path, *device, enforce_eager)};
  if (!verdict.reason.empty()) return verdict;
  verdict.reason = find_fault(candidate, device);
  verdict.failed = !verdict.reason.empty();
  verdict.enabled = !verdict.failed;
  device->enable(candidate.path, verdict.enabled);
  if (verdict.failed) {
    log_warning(
        "{}'s {} failed the start-up comparison ({}), and will not be used. Please report what "
        "`octavo self-test` prints.",
        api.name, verdict.name, verdict.reason);
  }
  return verdict;
}

}  // namespace

std::vector<Verdict> enable_fast_paths(Device kind, const std::shared_ptr<gpu::Device>& device,
                                       bool enforce_eager) {
  const Api& api = kind == Device::kCuda ? kCudaApi : kOpenClApi;
  std::vector<Verdict> verdicts;
  for (const Candidate& candidate : api.candidates) {
    try {
      verdicts.push_back(judge(api, candidate, device, enforce_eager));
    } catch (const gpu::DeviceLost& error) {
      throw_input_error(
          "{} That was in the start-up comparison of {}'s {}. Try {}=0 and --enforce-eager, and "
          "please report it.",
          error.what(), api.name, candidate.name, api.variable);
    }
  }
  return verdicts;
}

}  // namespace octavo
