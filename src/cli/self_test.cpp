#include "cli/self_test.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>

#include "base/log.h"
#include "base/machine.h"
#include "base/mapped_file.h"
#include "base/version.h"
#include "bench/hardware.h"
#include "cli/terminal.h"
#include "device/gpu.h"
#include "device/probes.h"

namespace octavo {
namespace {

constexpr std::string_view kFirstLabel = "Octavo    ";

void print_row(Transcript& transcript, std::string_view label, std::string_view text) {
  transcript.add(labelled_line(label, 23, text));
}

void print_machine(Transcript& transcript, std::span<const GpuReport> gpus,
                   const Processor& processor, int threads) {
  std::string backends;
  for (const std::string& name : built_backends()) backends += ' ' + name;
  const bench::Hardware hardware = bench::read_hardware();
  print_row(transcript, kFirstLabel, fmt::format("{}, with{}", kVersion, backends));
  print_row(transcript, "System", hardware.os);
  print_row(transcript, "Processor",
            fmt::format("{}, {}, threads: {}", hardware.cpu, name_of(selected_isa()), threads));
  for (const GpuReport& gpu : gpus) print_row(transcript, "Device", gpu.describe());
  print_row(transcript, "Testing",
            processor.gpu() != nullptr ? processor.gpu()->report().id() : "cpu");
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
int print_checkup(Transcript& transcript, const Checkup& checkup) {
  int failures = 0;
  transcript.add("\nAgainst the reference, and in steps of any size\n");
  for (const auto& [probe, error, fault] : checkup.findings) {
    print_row(transcript, "  " + probe,
              fault.empty() ? fmt::format("ok: error {:.1e}", error) : "FAILED: " + fault);
    failures += fault.empty() ? 0 : 1;
  }
  if (!checkup.verdicts.empty()) transcript.add("\nAgainst the portable kernels\n");
  for (const Verdict& verdict : checkup.verdicts) {
    const char* state = verdict.failed ? "FAILED: " : "off: ";
    print_row(transcript, "  " + verdict.name, verdict.enabled ? "ok" : state + verdict.reason);
    failures += verdict.failed ? 1 : 0;
  }
  return failures;
}

Checkup check_and_print_machine(Transcript& transcript, const EngineOptions& options,
                                std::span<const GpuReport> gpus) {
  const Processor processor(options);
  const int threads = options.threads.value_or(usable_cores());
  print_machine(transcript, gpus, processor, threads);
  return check(processor, threads);
}

}  // namespace

Transcript::Transcript(std::string path) : path_(std::move(path)) {
  if (path_.empty()) return;
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path_, ignored)) {
    const MappedFile old(path_);
    if (!old.text().empty() && !old.text().starts_with(kFirstLabel))
      throw_input_error("--report: {} holds something else than a report. Name a new file.", path_);
  }
  file_.open(path_);
  add("");
}

void Transcript::add(std::string_view text) {
  print(text);
  if (!path_.empty() && !(file_ << text << std::flush))
    throw_input_error("--report: {}: {}.", path_, std::strerror(errno));
}

void execute(const SelfTestCommand& command) {
  Transcript transcript(command.report_file);
  const std::vector<GpuReport> gpus = list_gpus();
  // From here on the report says all that the log would.
  set_log_level(LogLevel::kError);
  const EngineOptions options = with_named_device(command.engine, gpus);
  const Checkup checkup = check_and_print_machine(transcript, options, gpus);
  const int failures = print_checkup(transcript, checkup);
  if (checkup.first_fault() == nullptr) {
    if (!command.report_file.empty() && options.device != Device::kCpu)
      report_kernels({options, command.quick}, transcript);
    report_dummy_speeds({options, command.quick}, transcript);
  }
  if (failures > 0) {
    throw_input_error("{} of the checks failed. Please put all of the above in a bug report.",
                      failures);
  }
  transcript.add("\nEvery check passed.\n");
}

}  // namespace octavo
