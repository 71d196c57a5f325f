#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "server/http.h"

namespace octavo {

struct HttpLimits {
  size_t header_bytes = size_t{32} << 10;
  size_t body_bytes = size_t{32} << 20;
  // For a client to send its headers, to go on with its body, or to take more of a reply. Longer
  // than the minute for which load balancers keep an unused connection.
  std::chrono::milliseconds idle_time = std::chrono::seconds(75);
};

// HTTP/1.0 and 1.1 on one network thread, with a few workers. It must outlive every Exchange.
class HttpServer {
 public:
  // Takes the port at once; clients then wait until `run`. Port 0 takes any free one. Throws an
  // InputError.
  HttpServer(const std::string& host, uint16_t port, HttpLimits limits = {});
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  uint16_t port() const;
  // Where a client on this machine finds the server, such as "http://127.0.0.1:8000".
  std::string url() const;

  // From now on the first SIGINT or SIGTERM calls `stop`. A second one ends the process.
  void stop_on_signals();
  // Serves on the calling thread until stopped. Afterwards no worker is running.
  void run(HttpHandler& handler);
  // Closes every connection, as if its client had left. Any thread may call it.
  void stop();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace octavo
