#include "cli/self_test.h"

#include "base/log.h"
#include "base/machine.h"
#include "bench/hardware.h"
#include "cli/terminal.h"
#include "engine/gpu.h"
#include "engine/probes.h"
#include "server/version.h"

namespace octavo {
namespace {

void print_row(std::string_view label, std::string_view text) {
  print(labelled_line(label, 23, text));
}

void print_machine(const Processor& processor, int threads) {
  std::string backends;
  for (const std::string& name : built_backends()) backends += ' ' + name;
  const bench::Hardware hardware = bench::read_hardware();
  print_row("Octavo", fmt::format("{}, with{}", kVersion, backends));
  print_row("System", hardware.os);
  print_row("Processor",
            fmt::format("{}, {}, threads: {}", hardware.cpu, name_of(selected_isa()), threads));
  for (const GpuReport& gpu : list_gpus()) print_row("Device", gpu.describe());
  print_row("Testing", processor.gpu() != nullptr ? processor.gpu()->report().id() : "cpu");
}

// These two give the number of failures.
int print_fast_paths(Gpu& gpu) {
  gpu.open();
  if (!gpu.verdicts().empty()) print("\nAgainst the portable kernels\n");
  int failures = 0;
  for (const Verdict& verdict : gpu.verdicts()) {
    const char* state = verdict.failed ? "FAILED: " : "off: ";
    print_row("  " + verdict.name, verdict.enabled ? "ok" : state + verdict.reason);
    failures += verdict.failed ? 1 : 0;
  }
  return failures;
}

int print_operations(const Processor& processor, int threads) {
  const auto on = [threads](const Processor& chosen) -> MakeBackend {
    return [=](const Numerics& numerics) { return chosen.make_backend(numerics, threads); };
  };
  const Processor reference({.device = Device::kReference});
  print("\nAgainst the reference, and in steps of any size\n");
  int failures = 0;
  for (const Probe& probe : all_probes()) {
    const Agreement agreement = compare(probe, on(processor), run_whole(probe, on(reference)));
    const std::string fault = agreement.fault(probe.tolerance);
    print_row("  " + probe.name, fault.empty() ? fmt::format("ok: error {:.1e}", agreement.error)
                                               : "FAILED: " + fault);
    failures += fault.empty() ? 0 : 1;
  }
  return failures;
}

int print_checks(const EngineOptions& options) {
  const Processor processor(options);
  const int threads = options.threads.value_or(usable_cores());
  print_machine(processor, threads);
  const int failures = processor.gpu() != nullptr ? print_fast_paths(*processor.gpu()) : 0;
  return failures + print_operations(processor, threads);
}

}  // namespace

void execute(const SelfTestCommand& command) {
  // The report says all that the log would.
  set_log_level(LogLevel::kError);
  const int failures = print_checks(command.engine);
  print_dummy_speeds(command);
  if (failures > 0) {
    throw_input_error("{} of the checks failed. Please put all of the above in a bug report.",
                      failures);
  }
  print("\nEvery check passed.\n");
}

}  // namespace octavo
