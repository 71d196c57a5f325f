#include "server/catalog.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/excerpt.h"
#include "embed/embedder.h"
#include "engine/engine.h"
#include "http/api_error.h"

namespace octavo {
namespace {

bool has_name(const ModelNames& model, const std::string& name) {
  return name.empty() || std::ranges::count(model.names, name) > 0;
}

// `work` goes on from "cannot".
template <class Model, class Suits>
const Model& choose_model(const Catalog& catalog, const std::vector<Model>& models,
                          const std::string& name, const char* work, Suits suits) {
  std::vector<std::string> able;
  for (const Model& model : models) {
    if (!suits(model)) continue;
    if (has_name(model, name)) return model;
    able.push_back(model.names.front());
  }
  if (!name.empty()) catalog.check_name(name);
  throw ApiError(400,
                 able.empty() ? fmt::format("No model of this server can {}.", work)
                              : fmt::format("The model {} cannot {}. These can: {}.",
                                            quoted_excerpt(name), work, dump_json(able)),
                 "model");
}

}  // namespace

bool ServedModel::sees_images() const { return engine.vision() != nullptr; }

void Catalog::check_name(const std::string& name) const {
  std::vector<std::string> all;
  const auto add = [&](const ModelNames& model) {
    all.insert(all.end(), model.names.begin(), model.names.end());
  };
  std::ranges::for_each(generators, add);
  std::ranges::for_each(embedders, add);
  if (std::ranges::count(all, name) > 0) return;
  throw ApiError(404,
                 fmt::format("The model {} does not exist. This server has {}.",
                             quoted_excerpt(name), dump_json(all)),
                 "model");
}

bool Catalog::is_embedder(const std::string& name) const {
  const auto is_named = [&](const ModelNames& model) { return has_name(model, name); };
  return std::ranges::none_of(generators, is_named) && std::ranges::any_of(embedders, is_named);
}

const ServedModel& Catalog::generator(const std::string& name) const {
  return choose_model(*this, generators, name, "write text", [](const auto&) { return true; });
}

const ServedEmbedder& Catalog::for_vectors(const std::string& name) const {
  return choose_model(*this, embedders, name, "give embeddings",
                      [](const ServedEmbedder& model) { return !model.embedder.scores(); });
}

const ServedEmbedder& Catalog::for_scores(const std::string& name) const {
  const auto scores = [](const ServedEmbedder& model) { return model.embedder.scores(); };
  const bool wants_the_best = name.empty() && std::ranges::any_of(embedders, scores);
  return choose_model(
      *this, embedders, name, "score or rerank texts",
      [&](const ServedEmbedder& model) { return !wants_the_best || scores(model); });
}

}  // namespace octavo
