// One run of the benchmark, and the JSON that it becomes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/client.h"
#include "bench/gates.h"
#include "bench/hardware.h"
#include "bench/machine_limits.h"
#include "bench/workload.h"

namespace octavo::bench {

// What is known only of a server that the benchmark started itself.
struct LocalServer {
  std::string revision;
  std::string architecture;
  uint64_t parameters = 0;
  uint64_t active_parameters = 0;
  TokenCost cost;
  // In words, and as the checkpoint's quant_method.
  std::string quantization;
  std::string quant_method;
  std::string kv_cache_dtype;

  // A command that starts the same server, and its flags alone. Neither holds a secret.
  std::string command;
  std::string flags;
  int step_tokens = 0;
  int max_running_requests = 0;
  std::optional<double> memory_share;
  std::string backend = "cpu";
  // Only one of these two is set.
  std::optional<DeviceUsed> device;
  std::string instruction_set;
  int ranks = 1;
  // Of all ranks together.
  int threads = 0;
  std::optional<std::string> draft_method;
  int max_drafts = 0;

  std::optional<uint64_t> peak_resident_bytes;
  // They are the CPU's, so a server on another device has none.
  std::optional<MachineLimits> limits;
  std::vector<OperationTime> profile;
};

struct Measurement {
  Target target;
  Workload workload;
  // As `measure_speed` gives them.
  std::vector<Level> levels;
  // Its metrics say that it speculated meanwhile.
  bool had_drafts = false;
  GateReport gates;
  // Empty for a server on another machine.
  Hardware hardware;
  std::optional<LocalServer> local;
};

// Each way in which the server did other work than it was asked to, as a sentence.
std::vector<std::string> find_deviations(const Measurement& measurement);

std::string record_text(const Measurement& measurement);

}  // namespace octavo::bench
