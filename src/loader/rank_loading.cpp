#include "loader/rank_loading.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/text_file.h"
#include "device/gpu.h"
#include "ranks/rank_group.h"

namespace octavo {
namespace {

// Something that must be equal on all ranks.
struct Trait {
  const char* name;
  uint64_t hash;
};

template <class... Values>
Trait trait(const char* name, const Values&... values) {
  std::string text;
  ((text += fmt::format("{};", values)), ...);
  return {name, std::hash<std::string>()(text)};
}

// Copies of a file may have been saved with other line ends.
std::string without_blanks(std::string text) {
  std::erase_if(text, [](unsigned char c) { return c <= ' '; });
  return text;
}

// Causes come before their effects, so that the first difference is the one to mend.
std::vector<Trait> traits_of(const EngineOptions& options, const ModelPlan& plan) {
  const ModelReport& report = plan.report;
  const Numerics& numerics = plan.numerics;
  const bool routes =
      report.architecture.experts().count > 0 || report.architecture.attention().key_choice;
  std::string adapter_paths;
  for (const AdapterSource& adapter : options.adapters) adapter_paths += adapter.path + ';';
  return {
      trait("config.json", without_blanks(read_text_file(report.architecture.path))),
      trait("--hf-overrides", options.hf_overrides.text()),
      trait("--speculation or --speculative-config", plan.speculation.max_drafts,
            options.speculative_config.text()),
      trait("--lora-modules", adapter_paths),
      trait("--load-format", static_cast<int>(options.load_format)),
      trait("--quantization, --numerics or --dtype", static_cast<int>(numerics.mode),
            name_of(report.weight_dtype)),
      trait("--kv-cache-dtype", name_of(numerics.kv_cache)),
      trait("--device", name_of(plan.processor.kind())),
      // Every rank routes each token, and they must round alike to choose the same experts and
      // keys.
      trait("instruction set (see OCTAVO_ISA)",
            routes && !report.gpu ? report.instruction_set : ""),
      trait("GPU or driver", routes && report.gpu ? report.gpu->name + report.gpu->driver : ""),
      trait("--max-num-batched-tokens", plan.max_step_tokens),
      trait("context or cache size", report.max_model_len, plan.cache_pages, plan.window_pages,
            plan.running_slots, plan.snapshot_slots),
  };
}

void check_traits(const std::vector<Trait>& own, const std::vector<uint64_t>& first_hashes) {
  for (size_t i = 0; i < own.size(); ++i) {
    if (i < first_hashes.size() && own[i].hash == first_hashes[i]) continue;
    throw_input_error(
        "Its {} differs from rank 0's. Give every rank the same Octavo, model and flags.",
        own[i].name);
  }
}

LoadedModel load_planned(const EngineOptions& options, const ModelPlan& plan) {
  RankGroup& group = *options.rank_group;
  std::unique_ptr<WeightReader> weights;
  group.in_turns([&] { weights = open_model_weights(options, plan); });
  if (Gpu* gpu = plan.processor.gpu()) {
    group.together([&] { gpu->open(); });
    group.connect(*gpu);
  }
  std::optional<LoadedModel> loaded;
  group.together([&] {
    loaded.emplace(load_shard(options, plan, *weights));
    group.reserve(plan.max_step_tokens, plan.cache_pages);
  });
  return *std::move(loaded);
}

}  // namespace

LoadedModel lead_loading(const EngineOptions& options, const ModelPlan& plan) {
  std::vector<uint64_t> hashes;
  for (const Trait& own : traits_of(options, plan)) hashes.push_back(own.hash);
  options.rank_group->give_order(RankOrder::Kind::kLoad, plan.report.commit, hashes);
  // Meanwhile the others plan.
  options.rank_group->in_turns([] {});
  return load_planned(options, plan);
}

LoadedModel follow_loading(EngineOptions options, RankOrder& order) {
  // A branch may have moved since rank 0 asked.
  order.take(options.hub.revision);
  std::vector<uint64_t> first_hashes;
  order.take(first_hashes);
  ModelPlan plan;
  options.rank_group->in_turns([&] {
    plan = plan_model(options);
    check_traits(traits_of(options, plan), first_hashes);
  });
  return load_planned(options, plan);
}

}  // namespace octavo
