#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "eval/score.h"
#include "quantize/quantize_options.h"

namespace octavo {

struct Steps {
  bool smoothing = false;
  // With the search for scales.
  bool error_feedback = false;
};

struct Trial {
  Steps steps;
  // On the held-out text, in the checkpoint's numerics.
  double kl = 0;
  // True for one trial.
  bool kept = false;
};

struct LayerLoss {
  std::string name;
  // The root mean square of |error| / |exact output| over tokens, given the exact input.
  double relative_error = 0;
};

struct QuantizeReport {
  // A hub id, or a folder's own name: never a path of this machine.
  std::string model;
  bool from_hub = false;
  QuantizeOptions options;
  int64_t held_out_tokens = 0;

  uint64_t original_bytes = 0;
  uint64_t quantized_bytes = 0;
  Score original;
  Score checkpoint_numerics;
  Score octavo_numerics;
  std::vector<Trial> trials;
  // Worst first.
  std::vector<LayerLoss> layers;
};

// Markdown tables, which are also aligned for a terminal.
std::string report_text(const QuantizeReport& report);
std::string report_json(const QuantizeReport& report);
std::string model_card(const QuantizeReport& report);

}  // namespace octavo
