// vLLM's flags for adapters, vectors and images.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "cli/command_flags.h"
#include "cli/flag_values.h"

namespace octavo {
namespace {

constexpr size_t kMaxAdapters = 256;
constexpr int kMostImagesAllowed = 1 << 16;

AdapterSource parse_adapter(const std::string& text) {
  AdapterSource adapter;
  if (text.starts_with('{')) {
    const auto json = parse_json_object(text);
    adapter = {JsonField(*json)["name"].required_string(),
               JsonField(*json)["path"].required_string()};
  } else if (const size_t equals = text.find('='); equals != text.npos) {
    adapter = {text.substr(0, equals), text.substr(equals + 1)};
  }
  if (adapter.name.empty() || adapter.path.empty())
    refuse_value(text, R"(NAME=PATH, or {"name": NAME, "path": PATH})");
  return adapter;
}

std::vector<AdapterSource> parse_adapters(const std::vector<std::string>& texts) {
  if (texts.size() > kMaxAdapters)
    throw UsageError(fmt::format("takes at most {} adapters", kMaxAdapters));
  std::vector<AdapterSource> adapters;
  std::ranges::transform(texts, std::back_inserter(adapters), parse_adapter);
  return adapters;
}

// Limits on videos and sound hold already, since none are taken.
std::optional<int> parse_image_limit(const std::string& text) {
  const auto json = parse_json_object(text);
  const JsonField image = JsonField(*json)["image"];
  const bool has_options = image.present() && image.as_json()->is_object();
  return (has_options ? image["count"] : image).as_int(0, kMostImagesAllowed);
}

}  // namespace

void add_task_flags(FlagTable& table, EngineOptions& engine) {
  table.start_group("Adapters and embeddings");
  table
      .add_reader(Flag::Kind::kList, "--lora-modules", "NAME=PATH",
                  "LoRA adapters, each served under its name", parse_text)
      .read = [&engine](const auto& texts) { engine.adapters = parse_adapters(texts); };
  table.add_reader(Flag::Kind::kSwitch, "--enable-lora", "", "Implied by --lora-modules",
                   [&engine](const std::string& text) {
                     if (!parse_switch(text)) engine.adapters.clear();
                   });
  table.add("--runner", "NAME",
            "auto, generate, or pooling for vectors; auto asks the model's files", engine.pooling,
            [](const std::string& text) {
              return choose<std::optional<bool>>(
                  text, {{"auto", std::nullopt}, {"generate", false}, {"pooling", true}});
            });
  table.add_reader(Flag::Kind::kValue, "--convert", "NAME", "embed is the same as --runner pooling",
                   [&engine](const std::string& text) {
                     engine.converts_to_embedder =
                         choose<bool>(text, {{"auto", false}, {"none", false}, {"embed", true}});
                     if (!engine.converts_to_embedder) return;
                     if (engine.pooling == false)
                       throw UsageError("embed excludes --runner generate");
                     engine.pooling = true;
                   });
  table.add_reader(
      Flag::Kind::kJson, "--pooler-config", "JSON",
      R"(Replaces the model's pooling, as in {"pooling_type": "MEAN"})",
      [&](const std::string& text) { engine.pooler_config = parse_json_object(text); });
}

void add_image_flags(FlagTable& table, EngineOptions& engine) {
  table.start_group("Images");
  engine.max_images = kUsualMaxImages;
  table.add_reader(Flag::Kind::kJson, "--limit-mm-per-prompt", "JSON",
                   R"(The most images in a request, as in {"image": 4}; 256)",
                   [&](const std::string& text) {
                     const std::optional<int> limit = parse_image_limit(text);
                     if (limit && engine.max_images > 0) engine.max_images = *limit;
                   });
  table.add_reader(Flag::Kind::kSwitch, "--language-model-only", "",
                   "Leave the vision tower out, and take only text", [&](const std::string& text) {
                     if (parse_switch(text)) engine.max_images = 0;
                   });
  table.add_reader(Flag::Kind::kJson, "--mm-processor-kwargs", "JSON",
                   R"(Scales images, as in {"max_pixels": 1000000})", [&](const std::string& text) {
                     engine.mm_processor_kwargs = parse_json_object(text);
                   });
}

}  // namespace octavo
