#include "cli/bench.h"

#include <filesystem>
#include <random>

#include "base/log.h"
#include "base/printable.h"
#include "bench/html_report.h"
#include "bench/record.h"
#include "bench/stored_file.h"
#include "bench/tables.h"
#include "cli/bench_flags.h"
#include "cli/bench_server.h"
#include "cli/terminal.h"
#include "device/gpu.h"
#include "loader/model_plan.h"
#include "profile/profile.h"
#include "profile/token_cost.h"

namespace octavo {
namespace {

using bench::Baseline;
using bench::Measurement;

std::string describe_quantization(const ModelReport& report) {
  const QuantizationConfig& stored = report.quantization;
  const std::string source = stored.weight_dtype ? fmt::format("{} {}", name_of(stored.dialect),
                                                               name_of(*stored.weight_dtype))
                                                 : std::string(name_of(report.architecture.dtype));
  if (report.weight_dtype == DType::kInt8) return "W8A8 int8 from " + source;
  if (report.weight_dtype == DType::kInt4) return "W4A8 int4 from " + source;
  const std::string held(name_of(report.weight_dtype));
  return held == source ? held : held + " from " + source;
}

std::optional<bench::DeviceUsed> describe_device(const std::optional<GpuReport>& gpu, int ranks) {
  if (!gpu) return std::nullopt;
  return bench::DeviceUsed{
      .name = gpu->name,
      .driver = gpu->driver,
      .is_gpu = gpu->is_real,
      .count = std::min(ranks, gpu->alike),
      .own_bytes = gpu->shares_host_memory ? std::nullopt : std::optional(gpu->total_bytes)};
}

bench::LocalServer describe_server(const BenchCommand& command, const ModelPlan& plan) {
  const EngineOptions& options = command.engine;
  const ModelReport& report = plan.report;
  const Dialect dialect = report.quantization.dialect;
  return {
      .revision = report.commit,
      .architecture = report.architecture.model_type,
      .parameters = report.parameters,
      .active_parameters = report.active_parameters,
      .cost = count_token_cost(plan, options.tensor_parallel_size),
      .quantization = describe_quantization(report),
      .quant_method =
          dialect == Dialect::kNone ? options.quantization : std::string(name_of(dialect)),
      .kv_cache_dtype = std::string(name_of(report.kv_cache_dtype)),
      .command = fmt::format("octavo serve {} {}", shell_word(options.model), command.model_flags),
      .flags = command.model_flags,
      .step_tokens = options.max_num_batched_tokens,
      .max_running_requests = options.max_num_seqs,
      .memory_share = options.gpu_memory_utilization,
      .backend = std::string(name_of(plan.processor.kind())),
      .device = describe_device(report.gpu, options.tensor_parallel_size),
      .instruction_set = report.gpu ? "" : report.instruction_set,
      .ranks = options.tensor_parallel_size,
      .threads = report.threads * options.tensor_parallel_size,
      .draft_method = name_of(plan.speculation.method),
      .max_drafts = plan.speculation.max_drafts};
}

Measurement measure_speed(const BenchCommand& command, const bench::Endpoint& endpoint) {
  Measurement run{.target = bench::discover({.endpoint = endpoint,
                                             .model = command.engine.model,
                                             .context_tokens = command.engine.max_model_len}),
                  .workload = command.workload};
  // Another server may have cached the prompts of an earlier run.
  const unsigned first_number = command.has_url() ? std::random_device()() : 0;
  const double earlier_drafts = bench::count_drafts(endpoint);
  run.levels = bench::measure_speed(run.target, run.workload, first_number);
  run.had_drafts = bench::count_drafts(endpoint) > earlier_drafts;
  if (endpoint.is_loopback()) run.hardware = bench::read_hardware();
  return run;
}

Measurement measure_url(const BenchCommand& command, const std::optional<Baseline>& baseline) {
  Measurement run = measure_speed(command, command.endpoint);
  if (!command.no_gates) run.gates = bench::run_gates(run.target, baseline);
  return run;
}

EngineOptions options_for_timing(EngineOptions options) {
  options.enable_prefix_caching = false;
  // What drafts gain depends on the text, and the filler repeats itself.
  options.speculation = options.speculation.value_or(static_cast<bool>(options.speculative_config));
  return options;
}

Measurement measure_model(const BenchCommand& command, const std::optional<Baseline>& baseline,
                          std::unique_ptr<ChildServer> server) {
  const EngineOptions options = options_for_timing(command.engine);
  const ModelPlan plan = plan_model(options);
  bench::check_fit(command.workload, plan.report.max_model_len);
  if (plan.report.gpu) plan.processor.gpu()->close();
  log_info("Loading {}.", options.model);
  Measurement run = measure_speed(
      command, {.root = server->start(plan.processor.kind()), .timeout = command.endpoint.timeout});

  // Before the gates, whose needle would set the peak, and while the machine is as it just was.
  bench::LocalServer& local = run.local.emplace(describe_server(command, plan));
  local.peak_resident_bytes = bench::peak_resident_bytes(server->process_id());
  if (!plan.report.gpu) local.limits = bench::measure_limits(selected_isa(), local.threads);
  if (!command.no_gates) run.gates = bench::run_gates(run.target, baseline);
  server.reset();

  if (command.profile) {
    log_info("Timing each operation.");
    local.profile = profile_model(options, plan, command.workload.prompt_tokens,
                                  command.workload.output_tokens);
  }
  return run;
}

void write_html(const BenchCommand& command, std::span<const bench::SavedRecord> records) {
  if (command.html_file.empty()) return;
  bench::replace_file(command.html_file, bench::report_opening(), html_report(records));
}

// A small model fails some gates on a correct engine, and a baseline is its only check. So a first
// one may hold wrong answers, but they never replace a baseline.
void save_baseline(const std::string& path, const bench::GateReport& gates) {
  const std::string failed = gates.names_of(bench::Verdict::kFailed);
  std::error_code absent;
  const bool replaces = std::filesystem::file_size(path, absent) > 0 && !absent;
  if (gates.answers_changed()) {
    log_warning("{}: no baseline was saved, since the answers changed.", path);
  } else if (replaces && !failed.empty()) {
    log_warning("{} is kept, since gates failed. To save these answers, name a new file.", path);
  } else {
    write_baseline(path, gates.answers);
  }
}

void report(const BenchCommand& command, const Measurement& run,
            std::vector<bench::SavedRecord> records) {
  for (const std::string& deviation : find_deviations(run)) log_warning("{}", deviation);
  const std::string record = record_text(run);
  records.push_back(bench::parse_record(record, "this run"));
  print(command.json ? record : to_text(make_tables(records)));
  if (!command.record_file.empty()) {
    bench::replace_file(command.record_file, opening_of(bench::kRecordFormat), record);
  }
  write_html(command, records);
  if (!command.new_baseline_file.empty()) save_baseline(command.new_baseline_file, run.gates);
}

}  // namespace

std::unique_ptr<ChildServer> prepare_server(const BenchCommand& command) {
  return std::make_unique<ChildServer>(options_for_timing(command.engine));
}

bench::SavedRecord measure_prepared(const BenchCommand& command,
                                    std::unique_ptr<ChildServer> server, const std::string& label) {
  return bench::parse_record(record_text(measure_model(command, std::nullopt, std::move(server))),
                             label);
}

void execute(const BenchCommand& command) {
  // Every file is tried first, since a run can take many minutes.
  const auto check = [](const std::string& path, std::string_view opening) {
    if (!path.empty()) bench::check_replaceable(path, opening);
  };
  check(command.record_file, opening_of(bench::kRecordFormat));
  check(command.html_file, bench::report_opening());
  check(command.new_baseline_file, opening_of(bench::kBaselineFormat));
  std::optional<Baseline> baseline;
  if (!command.baseline_file.empty()) baseline = bench::read_baseline(command.baseline_file);
  const std::vector<bench::SavedRecord> saved = bench::read_records(command.compared_files);
  if (!command.measures()) {
    print(to_text(make_tables(saved)));
    return write_html(command, saved);
  }
  // Drawing them reads each field that the report will, and so finds a damaged one now.
  if (!saved.empty()) html_report(saved);

  const Measurement run = command.has_url()
                              ? measure_url(command, baseline)
                              : measure_model(command, baseline, prepare_server(command));
  report(command, run, saved);
  if (const std::string failed = run.gates.names_of(bench::Verdict::kFailed); !failed.empty()) {
    throw GateFailure(fmt::format(
        "Quality gates failed: {}. A small model can fail some of them on a correct engine.",
        failed));
  }
}

}  // namespace octavo
