// The models of one server, under the names that requests know them by.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/json_object.h"
#include "base/tenant_id.h"
#include "ops/adapter_id.h"
#include "ops/sampling.h"
#include "text/output/template_traits.h"

namespace octavo {

class Embedder;
class Engine;

// What flags say about every request.
struct RouteSettings {
  // Each part that is set overrides what the chat template shows.
  OutputFormat parsers;
  // Template variables. A request's own win.
  JsonObject default_chat_template_kwargs;
  // From 0 to kMaxTopLogprobs.
  int max_logprobs = kMaxTopLogprobs;
  // If set, requests without a seed get the same seeds, in their order of arrival, in every run.
  std::optional<uint64_t> seed;
  // What a proxy has before every path: nothing, or such as "/llm".
  std::string root_path;
  // The budget of all requests together. Empty for `auto`.
  std::optional<size_t> memory_bytes;
  // The hosts that images may be fetched from, in lower case.
  std::vector<std::string> allowed_media_domains;
};

// Of the model's template, or none if it has no template.
TemplateTraits find_model_traits(const Engine& engine, const RouteSettings& settings);

struct ModelNames {
  // Requests may use any of these; replies use the first.
  std::vector<std::string> names;
  // The folder or hub id.
  std::string root;
};

// One that writes text, as one tenant sees it.
struct ServedModel : ModelNames {
  Engine& engine;
  RouteSettings settings;
  TemplateTraits traits = find_model_traits(engine, settings);
  AdapterId adapter = AdapterId::kNone;
  // The name of an adapter's base.
  std::string parent;
  TenantId tenant = TenantId::kSole;
  // How many seeds were drawn from that of the settings.
  std::shared_ptr<std::atomic<uint64_t>> drawn_seeds = std::make_shared<std::atomic<uint64_t>>();

  bool sees_images() const;
};

struct ServedEmbedder : ModelNames {
  const Embedder& embedder;
};

// Without a name, a request gets the first model of the kind that it needs. The lookups throw a 404
// for a name that no model has, and a 400 for a model of another kind.
struct Catalog {
  std::vector<ServedModel> generators;
  std::vector<ServedEmbedder> embedders;

  void check_name(const std::string& name) const;
  bool is_embedder(const std::string& name) const;
  const ServedModel& generator(const std::string& name) const;
  const ServedEmbedder& for_vectors(const std::string& name) const;
  // A cross-encoder, or else one whose vectors are compared.
  const ServedEmbedder& for_scores(const std::string& name) const;
};

}  // namespace octavo
