#include "cli/self_test.h"

#include <algorithm>
#include <span>

#include "base/log.h"
#include "base/machine.h"
#include "base/version.h"
#include "bench/hardware.h"
#include "cli/terminal.h"
#include "device/gpu.h"
#include "device/probes.h"

namespace octavo {
namespace {

void print_row(std::string_view label, std::string_view text) {
  print(labelled_line(label, 23, text));
}

void print_machine(std::span<const GpuReport> gpus, const Processor& processor, int threads) {
  std::string backends;
  for (const std::string& name : built_backends()) backends += ' ' + name;
  const bench::Hardware hardware = bench::read_hardware();
  print_row("Octavo", fmt::format("{}, with{}", kVersion, backends));
  print_row("System", hardware.os);
  print_row("Processor",
            fmt::format("{}, {}, threads: {}", hardware.cpu, name_of(selected_isa()), threads));
  for (const GpuReport& gpu : gpus) print_row("Device", gpu.describe());
  print_row("Testing", processor.gpu() != nullptr ? processor.gpu()->report().id() : "cpu");
}

// The GPU that `auto` would try first, since one that it passes over is the one to report on.
EngineOptions with_named_device(EngineOptions options, std::span<const GpuReport> gpus) {
  if (options.device != Device::kAuto) return options;
  const auto first = std::ranges::find_if(gpus, &GpuReport::is_real);
  options.device = first == gpus.end() ? Device::kCpu : first->kind;
  return options;
}

Checkup check(const Processor& processor, int threads) {
  if (Gpu* gpu = processor.gpu()) return gpu->check();
  return {.findings = compare_with_reference(
              [&](const Numerics& numerics) { return processor.make_backend(numerics, threads); })};
}

// Gives the number of failures.
int print_checkup(const Checkup& checkup) {
  int failures = 0;
  print("\nAgainst the reference, and in steps of any size\n");
  for (const auto& [probe, error, fault] : checkup.findings) {
    print_row("  " + probe,
              fault.empty() ? fmt::format("ok: error {:.1e}", error) : "FAILED: " + fault);
    failures += fault.empty() ? 0 : 1;
  }
  if (!checkup.verdicts.empty()) print("\nAgainst the portable kernels\n");
  for (const Verdict& verdict : checkup.verdicts) {
    const char* state = verdict.failed ? "FAILED: " : "off: ";
    print_row("  " + verdict.name, verdict.enabled ? "ok" : state + verdict.reason);
    failures += verdict.failed ? 1 : 0;
  }
  return failures;
}

Checkup check_and_print_machine(const EngineOptions& options, std::span<const GpuReport> gpus) {
  const Processor processor(options);
  const int threads = options.threads.value_or(usable_cores());
  print_machine(gpus, processor, threads);
  return check(processor, threads);
}

}  // namespace

void execute(const SelfTestCommand& command) {
  const std::vector<GpuReport> gpus = list_gpus();
  // From here on the report says all that the log would.
  set_log_level(LogLevel::kError);
  const EngineOptions options = with_named_device(command.engine, gpus);
  const Checkup checkup = check_and_print_machine(options, gpus);
  const int failures = print_checkup(checkup);
  if (checkup.first_fault() == nullptr) print_dummy_speeds({options, command.quick});
  if (failures > 0) {
    throw_input_error("{} of the checks failed. Please put all of the above in a bug report.",
                      failures);
  }
  print("\nEvery check passed.\n");
}

}  // namespace octavo
