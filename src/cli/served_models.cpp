#include "cli/served_models.h"

#include "base/turns.h"
#include "loader/memory_shares.h"

namespace octavo {

ServedModels::ServedModels(std::span<const ServeCommand> commands,
                           std::vector<EngineOptions> options) {
  // All of them first, so that a mistake in the last one costs no load.
  std::vector<std::optional<EmbedderPlan>> plans;
  std::vector<EngineOptions*> decoders;
  uint64_t encoder_bytes = 0;
  const auto turns = options.size() > 1 ? std::make_shared<Turns>() : nullptr;
  for (EngineOptions& own : options) {
    own.turns = turns;
    const std::optional<EmbedderPlan>& plan = plans.emplace_back(plan_embedder(own));
    if (plan && plan->encoder) {
      encoder_bytes += plan->encoder->weight_bytes;
      continue;
    }
    if (plan) own = options_for_vectors(own);
    decoders.push_back(&own);
  }
  if (options.size() > 1) share_memory(decoders, encoder_bytes);
  for (size_t i = 0; i < options.size(); ++i) {
    if (!plans[i]) add_generator(commands[i], options[i]);
  }
  for (size_t i = 0; i < options.size(); ++i) {
    if (const auto& plan = plans[i]) add_embedder(commands[i], options[i], *plan);
  }
}

void ServedModels::add_generator(const ServeCommand& command, const EngineOptions& options) {
  Engine& engine = *engines_.emplace_back(std::make_unique<Engine>(options));
  const ServedModel base = {{command.model_names(), options.model}, engine, command.routes};
  members_.push_back({engine, base.names.front(), options.enable_prefix_caching});
  catalog_.generators.push_back(base);
  for (size_t index = 0; index < options.adapters.size(); ++index) {
    ServedModel& adapted = catalog_.generators.emplace_back(base);
    adapted.names = {options.adapters[index].name};
    adapted.root = options.adapters[index].path;
    adapted.adapter = static_cast<AdapterId>(index);
    adapted.parent = base.names.front();
  }
}

void ServedModels::add_embedder(const ServeCommand& command, const EngineOptions& options,
                                const EmbedderPlan& plan) {
  const Embedder& embedder = *embedders_.emplace_back(std::make_unique<Embedder>(options, plan));
  members_.push_back({embedder.service(), command.model_names().front(),
                      options.enable_prefix_caching && !plan.encoder});
  catalog_.embedders.push_back({{command.model_names(), options.model}, embedder});
}

}  // namespace octavo
