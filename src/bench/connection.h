// JSON over HTTP, to the server under test.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "bench/timing.h"
#include "checkpoint/settings.h"

namespace octavo {
class HttpClient;
}

namespace octavo::bench {

struct Endpoint {
  // As `server_root` gives it.
  std::string root;
  std::string api_key;
  // How long the server may stay silent. A CPU can take many minutes over the needle's prompt.
  std::chrono::seconds timeout{1800};

  // The only part of the URL that is shown or recorded, since a path may hold a secret.
  std::string origin() const;
  bool is_loopback() const;
  // A server's words, fit for a message or a record: short, on one line and without the key.
  std::string quote(std::string text) const;
};

// What comes before `/v1`. Throws an InputError that does not repeat the URL.
std::string server_root(const std::string& url);

// The server answered, but not with a success.
class Refusal : public InputError {
 public:
  Refusal(int status, const std::string& message) : InputError(message), status_(status) {}
  bool blames_the_request() const { return status_ == 400 || status_ == 413 || status_ == 422; }
  bool blames_the_key() const { return status_ == 401 || status_ == 403; }

 private:
  int status_;
};

// One connection, which stays open between requests. Each call throws an InputError. A request
// that is refused for a field outside OpenAI's API is sent again without that field.
class Connection {
 public:
  using EventHandler = std::function<void(const Settings& event, Clock::time_point arrived)>;

  explicit Connection(Endpoint endpoint);
  ~Connection();

  Settings get(std::string_view path);
  Settings post(std::string_view path, const Json& body);
  // The reply as text. With a null body it is a GET.
  std::string fetch(std::string_view path, const Json& body);
  // Returns once the stream has ended, with the time at which the request was sent.
  Clock::time_point stream(std::string_view path, const Json& body, const EventHandler& handler);

 private:
  Clock::time_point send(std::string_view path, Json body,
                         const std::function<void(std::string_view)>& on_body);
  Settings parse(std::string_view path, std::string_view text) const;

  Endpoint endpoint_;
  std::unique_ptr<HttpClient> http_;
};

}  // namespace octavo::bench
