#include "server/gateway.h"

#include "base/excerpt.h"
#include "base/log.h"
#include "server/api_error.h"
#include "server/chat_page.h"
#include "server/router.h"

namespace octavo {
namespace {

bool is_health_path(std::string_view path) { return path == "/health" || path == "/ping"; }

HttpReply unauthorized(std::string_view path) {
  HttpReply reply =
      error_reply({401,
                   "Unauthorized. Send one of the server's keys as `Authorization: Bearer KEY` or "
                   "`X-Api-Key: KEY`."},
                  path);
  reply.headers["www-authenticate"] = "Bearer";
  return reply;
}

}  // namespace

std::optional<HttpReply> Gateway::own_reply(const HttpRequest& request) const {
  // Browsers send no key with a preflight.
  if (auto reply = access_.answer_preflight(request)) return reply;
  if (request.method == "GET") {
    if (auto reply = chat_page_file(request.path)) return reply;
    if (request.path == "/metrics") {
      return HttpReply{.headers = {{"content-type", "text/plain; version=0.0.4; charset=utf-8"}},
                       .body = metrics_.scrape()};
    }
  }
  if (is_health_path(request.path) || access_.accepts_key_of(request)) return std::nullopt;
  return unauthorized(request.path);
}

// Nothing that is open without a key reads a body, so a stranger cannot make the server hold one.
bool Gateway::wants_body(const HttpRequest& head) const { return access_.accepts_key_of(head); }

void Gateway::handle(HttpRequest request, std::shared_ptr<Exchange> exchange) {
  exchange = access_.with_cors(request, std::move(exchange));
  if (std::optional<HttpReply> reply = own_reply(request))
    return exchange->reply(*std::move(reply));
  api_.handle(std::move(request), std::move(exchange));
}

HttpReply Gateway::refusal(const HttpRequest& head, int status, const std::string& message) const {
  HttpReply reply = api_.refusal(head, status, message);
  reply.headers.merge(access_.cors_headers(head));
  return reply;
}

void Gateway::count(const HttpRecord& record) {
  if (!record.status || is_health_path(record.path) || record.path == "/metrics") return;
  const bool is_usual = record.method == "GET" || record.method == "POST";
  metrics_.count_reply(is_usual ? record.method : "other",
                       Router::has_route(record.path) ? record.path : "none", *record.status);
}

void log_request(const HttpRecord& record) {
  if (record.status == 200 && (is_health_path(record.path) || record.path == "/metrics")) return;
  log_info("{} {} {} {:.3f} s", record.client, quoted_excerpt(record.method + ' ' + record.path),
           record.status ? std::to_string(*record.status) : "cancelled", record.time.count());
}

}  // namespace octavo
