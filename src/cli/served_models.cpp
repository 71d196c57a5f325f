#include "cli/served_models.h"

#include "base/log.h"
#include "base/turns.h"
#include "loader/memory_shares.h"

namespace octavo {
namespace {

void note_unused_route_flags(const ServeCommand& command, bool writes_text, bool sees_images) {
  const RouteSettings& routes = command.routes;
  const TaskOptions& task = command.engine;
  const bool limits_images = task.max_images != 0 && task.max_images != kUsualMaxImages;
  const std::pair<const char*, bool> flags[] = {
      {"--tool-call-parser", !writes_text && routes.parsers.tools},
      {"--reasoning-parser", !writes_text && routes.parsers.reasoning},
      {"--default-chat-template-kwargs", !writes_text && routes.default_chat_template_kwargs},
      {"--allowed-media-domains", !sees_images && !routes.allowed_media_domains.empty()},
      {"--limit-mm-per-prompt", !sees_images && limits_images},
      {"--mm-processor-kwargs", !sees_images && task.mm_processor_kwargs}};
  for (const auto& [name, is_unused] : flags) {
    if (is_unused) log_info("{} has no effect on {}.", name, command.engine.model);
  }
}

}  // namespace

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
  note_unused_route_flags(command, /*writes_text=*/true, base.sees_images());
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
  note_unused_route_flags(command, /*writes_text=*/false, /*sees_images=*/false);
  members_.push_back({embedder.service(), command.model_names().front(),
                      options.enable_prefix_caching && !plan.encoder});
  catalog_.embedders.push_back({{command.model_names(), options.model}, embedder});
}

}  // namespace octavo
