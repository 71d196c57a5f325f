#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "checkpoint/hub/hub_settings.h"

namespace octavo {

struct ClientRequest {
  std::string url;
  // Empty for a HEAD request. Gets the body of a 2xx answer in pieces, and may throw.
  std::function<void(int status, std::string_view piece)> on_body;
  // Asks for the body from this byte on. A server may send all of it, with status 200.
  uint64_t first_byte = 0;
  // How long the server may stay silent.
  std::chrono::seconds timeout{};
  // If not empty, the request is a POST.
  std::string json_body;
  // For all of a body. 0 is no limit.
  std::chrono::seconds total_time{};
};

struct HttpResponse {
  // 0 if no answer came.
  int status = 0;
  // Why no answer came or why it broke off; otherwise empty.
  std::string failure;
  // Names are in lower case.
  std::map<std::string, std::string> headers;
  // Where a redirect points, as an absolute URL.
  std::string location;
  // What a Retry-After header asks for, or 0.
  std::chrono::seconds retry_after{};
  // The start of a body that `on_body` did not get.
  std::string error_body;

  bool succeeded() const { return failure.empty() && status / 100 == 2; }
  // Empty if there is no such header.
  std::string header(const std::string& name) const;
};

// Keeps its connections open between requests. It follows no redirect, and sends the token only to
// the endpoint's own scheme, host and port.
class HttpClient {
 public:
  explicit HttpClient(const HubSettings& settings);

  // Whatever the environment says.
  void use_no_proxy();

  HttpResponse send(const ClientRequest& request);
  const std::string& endpoint_origin() const { return endpoint_origin_; }

 private:
  std::unique_ptr<void, void (*)(void*)> curl_;
  std::string endpoint_origin_;
  std::string token_;
};

// All are empty unless the URL is valid, and the port also if it is the usual one.
struct UrlParts {
  std::string scheme, host, port, path;
};
UrlParts parts_of(const std::string& url);

// "SCHEME://HOST", with the port unless it is the usual one. Empty unless `url` is HTTP or HTTPS.
// Messages show only this much, since the rest may hold a password or a signature.
std::string origin_of(const std::string& url);

// Percent-encodes one segment of a URL's path.
std::string escape_segment(std::string_view text);
std::string unescape_segment(const std::string& text);

}  // namespace octavo
