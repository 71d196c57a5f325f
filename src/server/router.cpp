#include "server/router.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/excerpt.h"
#include "base/strings.h"
#include "server/api_error.h"

namespace octavo {
namespace {

struct Route {
  std::string_view method;
  std::string_view path;
  void (*answer)(const Call&);
  // A route with a body runs on a worker. The others answer even when every worker is busy.
  bool takes_body = false;
};

constexpr std::array kRoutes = {
    Route{"POST", "/v1/chat/completions", answer_chat_completion, true},
    Route{"POST", "/v1/completions", answer_completion, true},
    Route{"POST", "/v1/responses", answer_response, true},
    Route{"POST", "/v1/messages", answer_message, true},
    Route{"POST", "/v1/messages/count_tokens", answer_count_tokens, true},
    Route{"GET", "/v1/models", answer_models},
    Route{"POST", "/tokenize", answer_tokenize, true},
    Route{"POST", "/detokenize", answer_detokenize, true},
    Route{"GET", "/tokenizer_info", answer_tokenizer_info},
    Route{"GET", "/health", answer_health},
    Route{"GET", "/ping", answer_health},
    Route{"POST", "/ping", answer_health},
    Route{"GET", "/version", answer_version},
};

HttpReply no_such_route(const HttpRequest& request) {
  std::string allowed;
  for (const Route& route : kRoutes) {
    if (route.path == request.path)
      allowed.append(allowed.empty() ? "" : ", ").append(route.method);
  }
  if (allowed.empty()) {
    return error_reply({404, fmt::format("There is no route {}. Chat is at /v1/chat/completions.",
                                         quoted_excerpt(request.path))},
                       request.path);
  }
  HttpReply reply = error_reply({405, fmt::format("{} takes {}, not {}.", request.path, allowed,
                                                  quoted_excerpt(request.method))},
                                request.path);
  reply.headers["allow"] = allowed;
  return reply;
}

// A web page can post other types to this machine without the browser asking first.
Json parse_body(const HttpRequest& request) {
  const std::string_view header = request.header("content-type");
  if (lower_case(header.substr(0, header.find_first_of("; \t"))) != "application/json") {
    throw_input_error("The Content-Type header must be 'application/json', but it is {}.",
                      quoted_excerpt(header));
  }
  return parse_json(request.body, "request body");
}

void check_model_name(const JsonField& field, const ServedModel& model) {
  const std::string name = field.as_string().value_or("");
  if (name.empty() || std::ranges::count(model.names, name) > 0) return;
  throw ApiError(404,
                 fmt::format("The model {} does not exist. This server has {}.",
                             quoted_excerpt(name), dump_json(model.names)),
                 "model");
}

void call_route(const Route& route, const ServedModel& model, const HttpRequest& request,
                const std::shared_ptr<Exchange>& exchange) {
  try {
    const Json json = route.takes_body ? parse_body(request) : Json::object();
    const JsonField body(json);
    check_model_name(body["model"], model);
    route.answer({model, request, body, exchange});
  } catch (const std::exception& error) {
    exchange->reply(error_reply(to_api_error(error), request.path));
  }
}

}  // namespace

bool Router::has_route(std::string_view path) {
  return std::ranges::find(kRoutes, path, &Route::path) != kRoutes.end();
}

void Router::handle(HttpRequest request, std::shared_ptr<Exchange> exchange) {
  const auto* route = std::ranges::find_if(kRoutes, [&](const Route& candidate) {
    return candidate.method == request.method && candidate.path == request.path;
  });
  if (route == kRoutes.end()) return exchange->reply(no_such_route(request));
  exchange->defer(route->takes_body ? Lane::kWorker : Lane::kNetwork,
                  [this, route, exchange, request = std::move(request)] {
                    call_route(*route, model_, request, exchange);
                  });
}

HttpReply Router::refusal(const HttpRequest& head, int status, const std::string& message) const {
  return error_reply({status, message}, head.path);
}

}  // namespace octavo
