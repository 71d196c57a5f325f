#include "cli/quantize.h"

#include <atomic>
#include <csignal>

#include "base/log.h"
#include "base/printable.h"
#include "bench/html.h"
#include "bench/stored_file.h"
#include "cli/bench.h"
#include "cli/quantize_page.h"
#include "cli/terminal.h"
#include "quantize/quantize_job.h"

namespace octavo {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP};
std::atomic<bool> stop_requested = false;
std::atomic<int> received_signal = 0;

// A second signal ends the process at once.
void request_stop(int number) {
  std::signal(number, SIG_DFL);
  received_signal = number;
  stop_requested = true;
}

// A signal waits until the work has stopped, and then has its usual effect.
QuantizeReport run_until_signal(const QuantizeJob& job) {
  for (const int number : kSignals) {
    // As under nohup.
    if (std::signal(number, request_stop) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  try {
    QuantizeReport report = run_job(job, stop_requested);
    for (const int number : kSignals) {
      if (std::signal(number, SIG_DFL) == SIG_IGN) std::signal(number, SIG_IGN);
    }
    return report;
  } catch (const InputError& error) {
    if (stop_requested) {
      print_note(error.what());
      std::raise(received_signal);
    }
    throw;
  }
}

// The benchmarks of the original and of the checkpoint, for the page.
class Comparison {
 public:
  explicit Comparison(const QuantizeCommand& command) : file_(command.html_file) {
    check_place(command.quantize.output);
    for (BenchCommand& each : commands_) {
      each.engine = command.engine;
      each.workload.prompt_tokens =
          std::min(each.workload.prompt_tokens, command.quantize.sample_tokens / 2);
      each.workload.output_tokens = std::min(64, command.quantize.sample_tokens / 4);
      each.workload.repeats = 2;
    }
    EngineOptions& quantized = commands_.back().engine;
    quantized.model = command.quantize.output.string();
    quantized.load_format = LoadFormat::kSafetensors;
    quantized.hub.revision.clear();
    for (size_t i = 0; i < commands_.size(); ++i) servers_[i] = prepare_server(commands_[i]);
  }

  // A model that cannot be served here is no reason to do without the page.
  void write_page(const QuantizeReport& report) {
    constexpr std::array kLabels = {"original", "quantized"};
    std::vector<bench::SavedRecord> speeds;
    std::vector<std::string> notes;
    for (size_t i = 0; i < commands_.size(); ++i) {
      try {
        speeds.push_back(measure_prepared(commands_[i], std::move(servers_[i]), kLabels[i]));
      } catch (const InputError& error) {
        log_warning("{}", notes.emplace_back(fmt::format("The {} model was not timed. {}",
                                                         kLabels[i], error.what())));
      }
    }
    bench::replace_file(file_, opening(), quantize_page(report, speeds, notes));
  }

 private:
  static std::string opening() { return fmt::format("{}quantization", bench::kPageOpening); }

  // The page may go into the checkpoint's folder, which need not exist yet.
  void check_place(const std::filesystem::path& output) const {
    namespace fs = std::filesystem;
    const fs::path folder = (fs::weakly_canonical(fs::absolute(output)) / "").parent_path();
    const fs::path page = fs::weakly_canonical(fs::absolute(file_));
    const bool is_inside = page.parent_path() == folder;
    if (page == folder || (is_inside && page.extension() != ".html")) {
      throw_input_error(
          "--html {}: the checkpoint may need that name. Give one such as report.html.", file_);
    }
    if (!is_inside || fs::exists(folder)) bench::check_replaceable(file_, opening());
  }

  std::string file_;
  std::array<BenchCommand, 2> commands_;
  std::array<std::unique_ptr<ChildServer>, 2> servers_;
};

}  // namespace

void execute(const QuantizeCommand& command) {
  // A limit on the size of files then fails a write, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  std::optional<Comparison> comparison;
  if (!command.html_file.empty()) comparison.emplace(command);
  const QuantizeReport report = run_until_signal(prepare_job(command.engine, command.quantize));
  print(command.json ? report_json(report)
                     : fmt::format("{}\nWrote {}\n", report_text(report),
                                   escape_controls(command.quantize.output.string())));
  if (comparison) comparison->write_page(report);
}

}  // namespace octavo
