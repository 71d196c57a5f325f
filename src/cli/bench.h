#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "bench/saved_record.h"
#include "bench/workload.h"
#include "cli/bench_server.h"
#include "loader/engine_options.h"

namespace octavo {

// With a URL it measures that server, with only a model Octavo's own, and with neither nothing.
struct BenchCommand {
  // With a URL, only the model's name and the context are set.
  EngineOptions engine;
  // The model flags that were given, as a shell takes them, without secrets.
  std::string model_flags;
  bench::Endpoint endpoint;
  bench::Workload workload;
  bool no_gates = false;
  bool profile = false;

  std::string baseline_file;
  std::vector<std::string> compared_files;
  std::string new_baseline_file;
  std::string record_file;
  std::string html_file;
  bool json = false;

  bool has_url() const { return !endpoint.root.empty(); }
  bool measures() const { return has_url() || !engine.model.empty(); }
};

// Thrown once everything has been printed and saved.
class GateFailure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void execute(const BenchCommand& command);

// For a benchmark that follows other work: the first is to be called while the process has one
// thread.
std::unique_ptr<ChildServer> prepare_server(const BenchCommand& command);
bench::SavedRecord measure_prepared(const BenchCommand& command,
                                    std::unique_ptr<ChildServer> server, const std::string& label);

}  // namespace octavo
