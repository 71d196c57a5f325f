#pragma once

#include "loader/engine_options.h"
#include "quantize/quantize_options.h"

namespace octavo {

struct QuantizeCommand {
  // Only `model`, `hub`, `chat_template`, `load_format`, the device and `threads` apply.
  EngineOptions engine;
  QuantizeOptions quantize;
  std::string html_file;
  bool json = false;
};

void execute(const QuantizeCommand& command);

}  // namespace octavo
