// It reads a model as `serve` does, so it fetches the same files, and learns which ones there are
// not.
#include "cli/commands.h"
#include "cli/terminal.h"
#include "embed/embedder_text.h"
#include "engine/vision.h"
#include "loader/model_plan.h"
#include "loader/model_text.h"

namespace octavo {
namespace {

std::filesystem::path pull_decoder(const EngineOptions& options) {
  const ModelPlan plan = plan_model(options);
  const ModelText text(options, plan);
  open_planned_weights(plan, options.load_format);
  Vision::find(options, plan, text.tokenizer());
  return plan.source->require("config.json");
}

std::filesystem::path pull_config_and_rest(const EngineOptions& options) {
  const std::optional<EmbedderPlan> plan = plan_embedder(options);
  if (!plan) return pull_decoder(options);
  if (!plan->encoder) return pull_decoder(options_for_vectors(options));
  const EmbedderText text(options, *plan);
  open_bert(*plan, options.load_format);
  return plan->source->require("config.json");
}

}  // namespace

void execute(const PullCommand& command) {
  EngineOptions options = command.engine;
  options.device = Device::kCpu;
  options.max_images = kUsualMaxImages;
  print_untrusted(pull_config_and_rest(options).parent_path().string() + '\n');
}

}  // namespace octavo
