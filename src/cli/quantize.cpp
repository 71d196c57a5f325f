#include "cli/quantize.h"

#include <atomic>
#include <csignal>

#include "base/printable.h"
#include "cli/terminal.h"
#include "quantize/quantize_job.h"

namespace octavo {
namespace {

std::atomic<bool> stop_requested = false;
std::atomic<int> received_signal = 0;

// A second signal ends the process at once.
void request_stop(int number) {
  std::signal(number, SIG_DFL);
  received_signal = number;
  stop_requested = true;
}

// A signal waits until the unfinished folder is gone, and then has its usual effect.
QuantizeReport run_until_signal(const QuantizeJob& job) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // As under nohup.
    if (std::signal(number, request_stop) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  try {
    return run_job(job, stop_requested);
  } catch (const InputError& error) {
    if (stop_requested) {
      print_note(error.what());
      std::raise(received_signal);
    }
    throw;
  }
}

}  // namespace

void execute(const QuantizeCommand& command) {
  // A limit on the size of files then fails a write, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  const QuantizeReport report = run_until_signal(prepare_job(command.engine, command.quantize));
  if (command.json) return print(report_json(report));
  print(fmt::format("{}\nWrote {}\n", report_text(report),
                    escape_controls(command.quantize.output.string())));
}

}  // namespace octavo
