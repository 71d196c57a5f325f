#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/archive.h"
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
  // On the held-out text but its first positions, in the checkpoint's numerics.
  double kl = 0;
  // True for one trial.
  bool kept = false;
};

struct LayerLoss {
  std::string name;
  // The root mean square of |error| / |exact output| over tokens, given the exact input.
  double relative_error = 0;

  void pass(Archive& archive) { archive(name, relative_error); }
};

struct TriedMix {
  // Of the whole folder, at most.
  uint64_t size_bytes = 0;
  // On the held-out text, in Octavo's numerics.
  double kl = 0;
  double kl_standard_error = 0;
  bool kept = false;
};

struct GroupChoice {
  std::vector<std::string> modules;
  std::string form;
  uint64_t size_bytes = 0;
  double expected_kl = 0;
};

// A stretch of the held-out text, the token that follows it, and the one that each model expects.
struct Passage {
  std::string text;
  std::string next;
  std::string original;
  std::string quantized;
  double kl = 0;
};

struct Provenance {
  // A hub id, or a folder's own name.
  std::string model;
  bool from_hub = false;
  // These three may be empty.
  std::string commit;
  std::string data_name;
  std::string data_sha256;
  std::string command;
};

// The prediction after a text's first token, in the checkpoint's numerics.
struct FirstTokenLoss {
  // How many different ones the means are over.
  int tokens = 0;
  // Before any layer went back to 16 bits for its sake.
  double kl_in_8_bits = 0;
  double kl = 0;
  std::vector<std::string> in_16_bits;
};

struct QuantizeReport {
  Provenance provenance;
  QuantizeOptions options;
  Dialect format = Dialect::kQuark;
  // Sentences.
  std::string loads_in;
  // What loads it in Transformers, or empty if nothing does.
  std::string auto_class;
  // Files of the source that were not copied.
  std::vector<std::string> left_out;
  int64_t held_out_tokens = 0;

  uint64_t original_bytes = 0;
  uint64_t quantized_bytes = 0;
  Score original;
  Score checkpoint_numerics;
  Score octavo_numerics;
  FirstTokenLoss first_token;
  // With a scheme, the first; with a budget, the other two.
  std::vector<Trial> trials;
  std::vector<TriedMix> mixes;
  std::vector<GroupChoice> groups;
  // They quote the calibration text, so they stay out of the checkpoint.
  std::vector<Passage> passages;
  // Worst first.
  std::vector<LayerLoss> layers;
};

std::string_view name_of(Scheme scheme);
// That, or "mixed" for a budget.
std::string_view scheme_name(const QuantizeOptions& options);
// A sentence without its full stop.
std::string describe_scheme(const QuantizeOptions& options);
std::string describe_data(const QuantizeReport& report);

inline constexpr std::string_view kScoreTerms =
    "KL is in nats, from the original, and top-1 is how often both expect the same token. Errors "
    "are "
    "one standard error. The checkpoint's numerics are the arithmetic that its config states, "
    "which "
    "other engines follow. Octavo's are what `octavo serve` runs.";

// The first row is the heading.
using TextRows = std::vector<std::vector<std::string>>;
TextRows score_rows(const QuantizeReport& report);
TextRows candidate_rows(const QuantizeReport& report);

// Markdown tables, which are also aligned for a terminal.
std::string loss_tables(const QuantizeReport& report);
// Those, and what else the user has to know of the folder.
std::string report_text(const QuantizeReport& report);
std::string report_json(const QuantizeReport& report);

}  // namespace octavo
