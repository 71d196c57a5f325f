#pragma once

#include <memory>
#include <string>
#include <utility>

#include "server/access.h"
#include "server/http_server.h"
#include "server/metrics.h"

namespace octavo {

// Stands before the API's router. It applies CORS and API keys, and itself serves /metrics and the
// chat page.
class Gateway final : public HttpHandler {
 public:
  Gateway(HttpHandler& api, Access access, Metrics& metrics)
      : api_(api), access_(std::move(access)), metrics_(metrics) {}

  bool wants_body(const HttpRequest& head) const override;
  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override;
  HttpReply refusal(const HttpRequest& head, int status, const std::string& message) const override;

  // Adds a request to the metrics.
  void count(const HttpRecord& record);

 private:
  std::optional<HttpReply> own_reply(const HttpRequest& request) const;

  HttpHandler& api_;
  const Access access_;
  Metrics& metrics_;
};

// One line, but none for a probe or scrape that went well.
void log_request(const HttpRecord& record);

}  // namespace octavo
