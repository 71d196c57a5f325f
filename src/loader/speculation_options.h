#pragma once

#include <optional>
#include <string>

#include "loader/engine_options.h"
#include "model/architecture.h"

namespace octavo {

enum class DraftMethod { kNone, kAuto, kNgram, kDraftModel, kDraftHead };

// As `method` spells it. Empty for kNone.
std::optional<std::string> name_of(DraftMethod method);

// --speculation and --speculative-config, checked.
struct SpeculationOptions {
  DraftMethod method = DraftMethod::kNone;
  // For one sequence in one step.
  int max_drafts = 0;
  int max_model_drafts = 0;
  // How many of the last tokens a copy looks for; 0 if nothing is copied.
  int shortest_match = 0;
  int longest_match = 0;
  // For kDraftModel.
  std::string model;
  std::string revision;
  // With kAuto, the model does without it if its tensors are missing.
  bool uses_draft_head = false;
};

// These throw an InputError that names the key or the model at fault.
SpeculationOptions parse_speculation(const EngineOptions& options);
void check_draft_head(const EngineOptions& options, const Architecture& architecture);
void check_draft_model(const Architecture& draft, const Architecture& architecture);

}  // namespace octavo
