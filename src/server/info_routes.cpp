// The routes that say what the server has, and how it is.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/version.h"
#include "checkpoint/hub/http_client.h"
#include "embed/embedder.h"
#include "engine/engine.h"
#include "loader/model_text.h"
#include "server/error_reply.h"
#include "server/reply_id.h"
#include "server/route.h"

namespace octavo {
namespace {

void reply_with(const Asked& asked, const Json& json) {
  asked.exchange->reply(json_reply(dump_json(json)));
}

Json model_cards(const Catalog& catalog) {
  Json cards = Json::array();
  const auto add = [&](const ModelNames& model, const std::string& parent, int max_model_len,
                       const std::vector<std::string>& tasks) {
    for (const std::string& name : model.names) {
      Json& card = cards.emplace_back();
      card["id"] = name;
      card["object"] = "model";
      card["created"] = unix_time();
      card["owned_by"] = "octavo";
      card["root"] = model.root;
      card["parent"] = parent.empty() ? Json() : Json(parent);
      card["max_model_len"] = max_model_len;
      card["permission"] = Json::array();
      card["tasks"] = tasks;
    }
  };
  for (const ServedModel& model : catalog.generators) {
    std::vector<std::string> tasks = {"generate"};
    if (model.engine.text().has_chat_template()) tasks.emplace_back("chat");
    if (model.sees_images()) tasks.emplace_back("image");
    add(model, model.parent, model.engine.max_model_len(), tasks);
  }
  for (const ServedEmbedder& model : catalog.embedders) {
    std::vector<std::string> tasks = {"embed", "score"};
    if (model.embedder.scores()) tasks = {"score"};
    add(model, "", model.embedder.text().max_tokens(), tasks);
  }
  return cards;
}

}  // namespace

void answer_models(const Asked& asked) {
  reply_with(asked, {{"object", "list"}, {"data", model_cards(asked.catalog)}});
}

void answer_model(const Asked& asked) {
  const std::string name = unescape_segment(asked.request.path.substr(kModelPath.size()));
  asked.catalog.check_name(name);
  for (const Json& card : model_cards(asked.catalog)) {
    if (card["id"] == name) return reply_with(asked, card);
  }
}

void answer_health(const Asked& asked) {
  const bool is_well =
      std::ranges::all_of(asked.catalog.generators,
                          [](const ServedModel& model) { return model.engine.healthy(); }) &&
      std::ranges::all_of(asked.catalog.embedders, [](const ServedEmbedder& model) {
        return model.embedder.service().healthy();
      });
  asked.exchange->reply({.status = is_well ? 200 : 503});
}

void answer_version(const Asked& asked) { reply_with(asked, {{"version", kVersion}}); }

}  // namespace octavo
