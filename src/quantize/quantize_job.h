#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "loader/model_plan.h"
#include "loader/model_text.h"
#include "quantize/calibration/samples.h"
#include "quantize/output/card_metadata.h"
#include "quantize/output/output_folder.h"
#include "quantize/output/output_plan.h"
#include "quantize/output/report.h"
#include "quantize/output/side_files.h"
#include "quantize/search/mix.h"

namespace octavo {

// The inputs of one quantization, all checked.
struct QuantizeJob {
  QuantizeOptions options;
  ModelPlan plan;
  OutputPlan output;
  std::unique_ptr<WeightReader> weights;
  SideFiles side_files;
  CardMetadata card;
  std::unique_ptr<ModelText> text;
  Samples samples;
  // With a budget.
  MixChoices choices;
  Provenance provenance;
  // For SavedWork.
  std::string key;
};

// The work stays, since another target can use it.
class UnmetTarget : public InputError {
 public:
  using InputError::InputError;
};

inline constexpr const char* kSavedSamples = "samples";

// Downloads the model and gets the samples. It writes no output. Throws an InputError.
QuantizeJob prepare_job(const EngineOptions& engine, const QuantizeOptions& options);

// Makes the folder. Throws an InputError if that fails, and leaves nothing; or if `stop` is set,
// and leaves its work for the next run.
QuantizeReport run_job(const QuantizeJob& job, const std::atomic<bool>& stop);

}  // namespace octavo
