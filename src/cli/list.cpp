#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "checkpoint/hub/cached_models.h"
#include "checkpoint/hub/hub_settings.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace octavo {
namespace {

Json listing_json(const std::vector<CachedModel>& models) {
  Json list = Json::array();
  for (const CachedModel& model : models) {
    list.push_back({{"model", model.id},
                    {"model_type", model.model_type.empty() ? Json() : Json(model.model_type)},
                    {"size_bytes", model.size_bytes},
                    {"has_weights", model.has_weights},
                    {"path", model.snapshot.string()}});
  }
  return list;
}

std::string listing_text(const std::vector<CachedModel>& models) {
  size_t width = 0;
  for (const CachedModel& model : models) width = std::max(width, model.id.size());
  const auto row = [&](std::string_view id, std::string_view size, std::string_view type) {
    return escape_controls(fmt::format("{:<{}}  {:>8}  {}", id, width, size, type)) + '\n';
  };
  std::string text = row("MODEL", "SIZE", "TYPE");
  for (const CachedModel& model : models) {
    text += row(model.id, format_bytes(model.size_bytes),
                (model.model_type.empty() ? "unknown" : model.model_type) +
                    (model.has_weights ? "" : ", no weights"));
  }
  return text;
}

}  // namespace

void execute(const ListCommand& command) {
  const std::filesystem::path folder = read_hub_settings(command.hub).cache_folder;
  const std::vector<CachedModel> models = list_cached_models(folder);
  if (command.json) return print(dump_json(listing_json(models)) + '\n');
  if (!models.empty()) return print(listing_text(models));
  print_note(fmt::format("{} has no models. `octavo pull MODEL` downloads one.", folder.string()));
}

}  // namespace octavo
