// What routes see of HTTP: a request in, and a whole or streamed reply out.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace octavo {

// Names are in lower case.
using HttpHeaders = std::map<std::string, std::string, std::less<>>;

struct HttpRequest {
  // HEAD arrives as GET; its reply loses the body on the way out.
  std::string method;
  // Without the query.
  std::string path;
  HttpHeaders headers;
  std::string body;

  std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

struct HttpReply {
  int status = 200;
  HttpHeaders headers;
  std::string body;
};

// Where a piece of work runs. Every connection waits while the network thread is busy, so work
// that grows with a request's size goes to a worker.
enum class Lane { kNetwork, kWorker };

// The way back to one request's client. Any thread may call it, and no call blocks. Calls do
// nothing once the reply has ended or the client has left.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void reply(HttpReply reply) = 0;

  virtual void start_stream(HttpHeaders headers) = 0;
  virtual void send(std::string bytes) = 0;
  virtual void end_stream() = 0;

  // The callback runs on the network thread if the client leaves, or has left, before the reply
  // ends.
  virtual void on_departure(std::function<void()> callback) = 0;

  // Work that is still queued when the client leaves is dropped. Work that throws closes the
  // connection.
  virtual void defer(Lane lane, std::function<void()> work) = 0;
};

// Called on the network thread.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Asked when a request's body has yet to arrive. If it is not wanted, `handle` gets the request
  // at once without it, and the connection closes after the reply.
  virtual bool wants_body(const HttpRequest& /*head*/) const { return true; }
  virtual void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) = 0;
  // The reply to bytes that never became a request: malformed, too large or too slow. `head` has
  // what was read of the path and the headers.
  virtual HttpReply refusal(const HttpRequest& head, int status,
                            const std::string& message) const = 0;
};

}  // namespace octavo
