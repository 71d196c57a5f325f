#pragma once

#include <memory>
#include <string>

#include "server/http.h"
#include "server/route.h"

namespace octavo {

// Sends each request to its route, and turns whatever that throws into an error reply.
class Router final : public HttpHandler {
 public:
  explicit Router(ServedModel model) : model_(std::move(model)) {}

  static bool has_route(std::string_view path);

  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override;
  HttpReply refusal(const HttpRequest& head, int status, const std::string& message) const override;

 private:
  ServedModel model_;
};

}  // namespace octavo
