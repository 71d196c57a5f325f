#include "base/json_object.h"

#include <nlohmann/json.hpp>

namespace octavo {

JsonObject::JsonObject(Json object) : object_(std::make_shared<const Json>(std::move(object))) {}

JsonObject JsonObject::parse(std::string_view text) { return JsonObject(parse_json(text, "JSON")); }

const Json& JsonObject::operator*() const {
  static const Json no_keys = Json::object();
  return object_ ? *object_ : no_keys;
}

std::string JsonObject::text() const { return object_ ? dump_json(*object_) : ""; }

}  // namespace octavo
