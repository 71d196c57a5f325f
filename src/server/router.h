#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "http/http.h"
#include "server/route.h"

namespace octavo {

// Sends each request to its route, and turns whatever that throws into an error reply.
class Router final : public HttpHandler {
 public:
  explicit Router(Catalog catalog) : catalog_(std::move(catalog)) {}

  // The path as the table of routes has it, without any text of the client's.
  static std::optional<std::string_view> route_of(std::string_view path);

  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override;
  HttpReply refusal(const HttpRequest& head, int status, const std::string& message) const override;

 private:
  const Catalog& catalog_for(TenantId tenant);
  Lane lane_for(std::string_view body) const;

  const Catalog catalog_;
  // Only the network thread adds to it.
  std::map<TenantId, Catalog> tenants_catalogs_;
};

}  // namespace octavo
