// What routes see of HTTP: a request in, and a whole or streamed reply out.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/tenant_id.h"
#include "http/memory_budget.h"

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
  TenantId tenant = TenantId::kSole;
  // Keeps the body in the budget.
  std::shared_ptr<Reservation> body_memory;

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
// that grows with a request's size goes to a worker. Each size has workers of its own, so that
// small work never waits for large, and none waits for work that fetches from another host.
enum class Lane { kSmall, kMedium, kLarge, kFetching, kNetwork };

// For work on a body or a reply of this size.
constexpr Lane worker_lane(size_t size_bytes) {
  if (size_bytes <= size_t{64} << 10) return Lane::kSmall;
  return size_bytes <= size_t{2} << 20 ? Lane::kMedium : Lane::kLarge;
}

// What a stream is asked to do in its own format. They run on the network thread.
struct StreamCallbacks {
  // It has been silent for so long that a proxy or the client may give up. It should send
  // something.
  std::function<void()> on_silence;
  // The server stops. The stream has a moment to say so, and to end.
  std::function<void()> on_stop;
};

// The way back to one request's client. Any thread may call it, and no call blocks. Calls do
// nothing once the reply has ended or the client has left.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void reply(HttpReply reply) = 0;

  virtual void start_stream(HttpHeaders headers, StreamCallbacks callbacks) = 0;
  virtual void send(std::string bytes) = 0;
  virtual void end_stream() = 0;

  // The callback runs on the network thread if the client leaves, or has left, before the reply
  // ends.
  virtual void on_departure(std::function<void()> callback) = 0;
  virtual bool has_departed() const = 0;

  // An empty one, of the request's tenant.
  virtual Reservation new_reservation() const = 0;

  // Work that is still queued when the client leaves is dropped. Work that throws closes the
  // connection.
  virtual void defer(Lane lane, std::function<void()> work) = 0;
};

// Called on the network thread.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  virtual TenantId tenant_of(const HttpRequest& /*head*/) const { return TenantId::kSole; }
  // Asked when a request's body has yet to arrive. If it is not wanted, `handle` gets the request
  // at once without it, and the connection closes after the reply.
  virtual bool wants_body(const HttpRequest& /*head*/) const { return true; }
  virtual void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) = 0;
  // The reply to bytes that never became a request (malformed, too large or too slow), or to a
  // request that the server had to give up. `head` has what was read of the path and the headers.
  virtual HttpReply refusal(const HttpRequest& head, int status,
                            const std::string& message) const = 0;
};

}  // namespace octavo
