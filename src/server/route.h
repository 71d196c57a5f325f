// What a route is given, and the routes. `router.cpp` says which path leads to which.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "server/http.h"
#include "server/json_field.h"

namespace octavo {

class Engine;

struct ServedModel {
  Engine& engine;
  // Requests may use any of these; replies use the first.
  std::vector<std::string> names;
  // The folder or hub id.
  std::string root;
};

struct Call {
  const ServedModel& model;
  const HttpRequest& request;
  // An object, which is empty for a route that takes no body.
  JsonField body;
  std::shared_ptr<Exchange> exchange;
};

// Each one answers through the exchange, or throws before it has sent anything.
void answer_chat_completion(const Call& call);
void answer_completion(const Call& call);
void answer_models(const Call& call);
void answer_tokenize(const Call& call);
void answer_detokenize(const Call& call);
void answer_health(const Call& call);
void answer_version(const Call& call);

}  // namespace octavo
