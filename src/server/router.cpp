#include "server/router.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/excerpt.h"
#include "base/strings.h"
#include "base/work_watch.h"
#include "server/error_reply.h"
#include "server/memory_costs.h"

namespace octavo {
namespace {

struct Route {
  std::string_view method;
  // With a slash at its end, it stands for every path below it.
  std::string_view path;
  void (*answer)(const Asked&);
  // A route with a body runs on a worker. The others answer even when every worker is busy.
  bool takes_body = false;

  bool has(std::string_view asked) const {
    return path.ends_with('/') ? asked.starts_with(path) : asked == path;
  }
};

template <void (*Answer)(const Call&)>
void with_generator(const Asked& asked) {
  Answer({asked, asked.catalog.generator(asked.model_name())});
}

constexpr std::array kRoutes = {
    Route{"POST", "/v1/chat/completions", with_generator<answer_chat_completion>, true},
    Route{"POST", "/v1/completions", with_generator<answer_completion>, true},
    Route{"POST", "/v1/responses", with_generator<answer_response>, true},
    Route{"POST", "/v1/messages", with_generator<answer_message>, true},
    Route{"POST", "/v1/messages/count_tokens", with_generator<answer_count_tokens>, true},
    Route{"POST", "/v1/embeddings", answer_embeddings, true},
    Route{"POST", "/rerank", answer_rerank, true},
    Route{"POST", "/v1/rerank", answer_rerank, true},
    Route{"POST", "/v2/rerank", answer_rerank, true},
    Route{"POST", "/score", answer_score, true},
    Route{"POST", "/v1/score", answer_score, true},
    Route{"GET", "/v1/models", answer_models},
    Route{"GET", kModelPath, answer_model},
    Route{"POST", "/tokenize", answer_tokenize, true},
    Route{"POST", "/detokenize", answer_detokenize, true},
    Route{"GET", "/tokenizer_info", with_generator<answer_tokenizer_info>},
    Route{"GET", "/health", answer_health},
    Route{"GET", "/ping", answer_health},
    Route{"POST", "/ping", answer_health},
    Route{"GET", "/version", answer_version},
};

HttpReply no_such_route(const HttpRequest& request) {
  std::string allowed;
  for (const Route& route : kRoutes) {
    if (route.has(request.path)) allowed.append(allowed.empty() ? "" : ", ").append(route.method);
  }
  if (allowed.empty()) {
    return error_reply({404, fmt::format("There is no route {}. Chat is at /v1/chat/completions.",
                                         quoted_excerpt(request.path))},
                       request.path);
  }
  HttpReply reply =
      error_reply({405, fmt::format("{} takes {}, not {}.", *Router::route_of(request.path),
                                    allowed, quoted_excerpt(request.method))},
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

// Thrown into work that nobody waits for.
struct ClientLeft : std::exception {};

void call_route(const Route& route, const Catalog& catalog, const HttpRequest& request,
                const std::shared_ptr<Exchange>& exchange) {
  try {
    const size_t body_cost = route.takes_body ? reading_bytes(request.body) : 0;
    Reservation memory = exchange->new_reservation();
    memory.resize(body_cost);
    size_t most_scratch_bytes = 0;
    const WorkWatch watch([&](size_t scratch_bytes) {
      if (exchange->has_departed()) throw ClientLeft();
      if (scratch_bytes <= most_scratch_bytes) return;
      memory.resize(body_cost + scratch_bytes);
      most_scratch_bytes = scratch_bytes;
    });

    const Json json = route.takes_body ? parse_body(request) : Json::object();
    route.answer({catalog, request, JsonField(json), exchange});
  } catch (const std::exception& error) {
    if (!exchange->has_departed()) exchange->reply(error_reply(to_api_error(error), request.path));
  }
}

}  // namespace

std::optional<std::string_view> Router::route_of(std::string_view path) {
  const auto* route =
      std::ranges::find_if(kRoutes, [&](const Route& one) { return one.has(path); });
  return route == kRoutes.end() ? std::nullopt : std::optional(route->path);
}

const Catalog& Router::catalog_for(TenantId tenant) {
  const auto [place, is_new] = tenants_catalogs_.try_emplace(tenant, catalog_);
  if (!is_new) return place->second;
  for (ServedModel& model : place->second.generators) {
    model.tenant = tenant;
    model.drawn_seeds = std::make_shared<std::atomic<uint64_t>>();
  }
  return place->second;
}

// A few bytes can be a huge image, or name a slow host.
Lane Router::lane_for(std::string_view body) const {
  const Lane lane = worker_lane(body.size());
  const bool may_fetch = std::ranges::any_of(catalog_.generators, [](const ServedModel& model) {
    return !model.settings.allowed_media_domains.empty();
  });
  // This is the network's thread, so a body is searched only if that can change its lane.
  if (lane == Lane::kLarge && !may_fetch) return lane;
  const bool has_image =
      std::ranges::any_of(catalog_.generators, &ServedModel::sees_images) &&
      (body.find("image_url\"") != body.npos || body.find("\"image\"") != body.npos);
  if (!has_image) return lane;
  return may_fetch && body.find("\"http") != body.npos ? Lane::kFetching : Lane::kLarge;
}

void Router::handle(HttpRequest request, std::shared_ptr<Exchange> exchange) {
  const auto* route = std::ranges::find_if(kRoutes, [&](const Route& candidate) {
    return candidate.method == request.method && candidate.has(request.path);
  });
  if (route == kRoutes.end()) return exchange->reply(no_such_route(request));
  const Lane lane = route->takes_body ? lane_for(request.body) : Lane::kNetwork;
  const Catalog& catalog = catalog_for(request.tenant);
  exchange->defer(lane, [route, &catalog, exchange, request = std::move(request)] {
    call_route(*route, catalog, request, exchange);
  });
}

HttpReply Router::refusal(const HttpRequest& head, int status, const std::string& message) const {
  return error_reply({status, message}, head.path);
}

}  // namespace octavo
