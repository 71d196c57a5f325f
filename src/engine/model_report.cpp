#include "engine/model_report.h"

#include <filesystem>

#include "engine/model_plan.h"
#include "engine/model_text.h"

namespace octavo {

ModelReport inspect_model(const EngineOptions& options) {
  ModelPlan plan = plan_model(options);
  if (options.load_format != LoadFormat::kDummy && std::filesystem::is_directory(options.model)) {
    open_checked_weights(plan);
  }
  plan.report.has_chat_template = ModelText(options, plan).has_chat_template();
  return plan.report;
}

}  // namespace octavo
