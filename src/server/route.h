// What a route is given, and the routes. `router.cpp` says which path leads to which.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/json_field.h"
#include "http/http.h"
#include "server/catalog.h"

namespace octavo {

struct Asked {
  // As the request's tenant sees it.
  const Catalog& catalog;
  const HttpRequest& request;
  // An object, which is empty for a route that takes no body.
  JsonField body;
  std::shared_ptr<Exchange> exchange;

  // Empty if the request names none.
  std::string model_name() const { return body["model"].as_string().value_or(""); }
};

// For a model that writes text.
struct Call : Asked {
  const ServedModel& model;
};

// One of a model's names follows it, and may have slashes.
inline constexpr std::string_view kModelPath = "/v1/models/";

// Each one answers through the exchange, or throws before it has sent anything.
void answer_chat_completion(const Call& call);
void answer_completion(const Call& call);
void answer_response(const Call& call);
void answer_message(const Call& call);
void answer_count_tokens(const Call& call);
void answer_tokenizer_info(const Call& call);
void answer_embeddings(const Asked& asked);
void answer_rerank(const Asked& asked);
void answer_score(const Asked& asked);
void answer_models(const Asked& asked);
void answer_model(const Asked& asked);
void answer_tokenize(const Asked& asked);
void answer_detokenize(const Asked& asked);
void answer_health(const Asked& asked);
void answer_version(const Asked& asked);

}  // namespace octavo
