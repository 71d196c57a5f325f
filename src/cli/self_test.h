#pragma once

#include <fstream>
#include <string>
#include <string_view>

#include "loader/engine_options.h"

namespace octavo {

struct SelfTestCommand {
  // Only the device, `enforce_eager` and `threads` apply.
  EngineOptions engine;
  bool quick = false;
  std::string report_file;
};

// Prints, and saves at once, so that a driver's crash leaves what came before it.
class Transcript {
 public:
  // Without a path it only prints. A file of another kind is not replaced.
  explicit Transcript(std::string path);

  void add(std::string_view text);

 private:
  std::string path_;
  std::ofstream file_;
};

// Prints as it goes. If a check has failed, it throws an InputError at the end.
void execute(const SelfTestCommand& command);

// Its last two parts: each kernel of a GPU, and speeds with dummy weights.
void report_kernels(const SelfTestCommand& command, Transcript& transcript);
void report_dummy_speeds(const SelfTestCommand& command, Transcript& transcript);

}  // namespace octavo
